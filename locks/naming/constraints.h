/* What a function's code and types reveal about the memory that a pointer points into. */
#pragma once

#include "locks/naming/bindings.h"
#include "locks/naming/catalog.h"
#include "locks/naming/members.h"

enum fact_kind {
	FACT_TYPE,	/* a @type starts there */
	FACT_VARIABLE,	/* @variable starts there */
	FACT_ACCESS,	/* the code reads or writes @size bytes there */
	FACT_OPAQUE,	/* a `void *` pointed there, so a struct starts there, not a link in one */
	FACT_ORIGIN,	/* the pointer pointed there when the code @in_function got it */
	FACT_CANDIDATE, /* that function has an optimised-out pointer to a @type, perhaps this one
			 */
	/* Locks of @size bytes start there, says the pointer @holder_offset bytes into a @type. */
	FACT_LOCK_POINTER,
};

struct fact {
	enum fact_kind kind;
	int64_t offset; /* from the pointer */
	struct strides strides;
	struct type type;
	struct global variable; /* also the one that holds a lock pointer, if any does */
	struct global in_function;
	uint32_t size, holder_offset;
	bool as_pointer;
};

struct fact_list {
	ARRAY_OF(struct fact);
};

struct function_model {
	struct flow *flow;
	struct binding_list bindings;
	struct type_list unplaced;
	struct map declared; /* by root: the facts that hold whoever the caller is */
};

/* One activation of a function, stopped at a call. */
struct frame {
	struct catalog *catalog;
	struct function_model *model;
	struct call call;
	/* Returns the frame whose call entered this one, or NULL. May be NULL itself. */
	struct frame *(*find_caller)(struct frame *frame);

	struct map known; /* for facts.c */
	int depth;
};

void frame_forget(struct frame *frame);
/* Adds what is known of the memory around @pointer. */
void facts_about(struct frame *frame, struct value pointer, struct fact_list *facts);
