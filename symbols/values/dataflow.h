/*
 * What a function's code does with its stack frame and with the registers it was entered with. It
 * checks the locations that compilers state for a whole function, though they hold for only a part.
 */
#pragma once

#include "symbols/code/function.h"
#include "symbols/values/abi.h"

/* Frame addresses count from the canonical one, unless the stack pointer was aligned since. */
#define ANCHOR_FRAME 0

enum content_kind {
	CONTENT_UNKNOWN,
	CONTENT_ENTRY, /* the low @size bytes of what register @origin held at the entry */
	CONTENT_STACK, /* the address that is @offset bytes from the anchor @origin */
};

struct content {
	uint8_t kind, size;
	uint32_t origin;
	int64_t offset;
};

struct dataflow;

/* NULL if the function cannot be decoded. */
struct dataflow *dataflow_new(struct image *image, const struct symbol *symbol);
void dataflow_free(struct dataflow *flow);
DEFINE_CLEANUP(struct dataflow *, dataflow_free)

/* What the register holds, on every path, before the instruction at @site. */
struct content dataflow_content(const struct dataflow *flow, struct site site, int dwarf_register);
/* A register that holds @wanted there, or for an address one with its anchor; -1 if none does. */
int dataflow_holder(const struct dataflow *flow, struct site site, struct content wanted);
/* The registers whose entry value is used, and not only saved. */
uint32_t dataflow_used(const struct dataflow *flow);
/* The first stack address that the register is given; for the stack pointer, its lowest. */
struct content dataflow_settled(const struct dataflow *flow, int dwarf_register,
				bool between_blocks);

/* A register, or bytes of the stack that are part of a variable. */
struct cell {
	int dwarf_register; /* -1 for the stack */
	struct content address;
	uint64_t size;
	int64_t variable_start, variable_end; /* offsets like the address's */
};

enum {
	CELL_UNWRITTEN = 1,
	CELL_FILLED = 2, /* by the first write, with a register's entry value */
	CELL_CHANGED = 4,
	CELL_TORN = 16, /* changed, and last by a store to its lower half alone */
};

struct cell_history {
	unsigned int states; /* at the site, a bit for each that some path gives; 0 if not known */
	size_t writers;	     /* instructions in the whole function */
	/* If every first write copies one register's entry value: which, and the last that does. */
	int origin;
	uint32_t origin_shift;
	struct site filled_at;
};

struct cell_history dataflow_history(const struct dataflow *flow, const struct cell *cell,
				     struct site site);
/* Whether, of the instructions from @start to before @end, none calls and only the last uses the
 * cell: to store.
 */
bool dataflow_ends_in_store(const struct dataflow *flow, const struct cell *cell,
			    struct link_address start, struct link_address end);
