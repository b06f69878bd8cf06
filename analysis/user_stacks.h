/* From what the futex programs kept of a thread's stack to its frames, and to what it waits for. */
#pragma once

#include "analysis/symbolizer.h"
#include "analysis/user_roles.h"
#include "analysis/user_unwind.h"

enum wait_purpose {
	PURPOSE_UNKNOWN,
	PURPOSE_IDLE,
	PURPOSE_LOCK,
};

struct user_stack {
	struct space *space;
	uint64_t process, time_ns;
	struct user_frames frames;

	enum wait_purpose purpose;
	enum wait_type type;
	enum wait_mode mode;
	uint32_t futex_offset; /* in the lock */
	size_t caller;	       /* the first frame that is not the locking code's */
	bool passes_lock;      /* that frame's call has the lock for its first argument */
	const char *family;    /* "malloc", for one of the C library's own locks; or NULL */
};

/* Set its space and time first. */
void user_stack_unwind(struct user_stack *stack, const struct stack *words);
/* Adds the frames from the caller outwards, through inlining. */
void user_stack_describe(const struct user_stack *stack, struct symbolizer *symbolizer,
			 struct frame_list *frames);
/* The function that the caller called, if that then jumped to the locking code; or NULL. */
const struct symbol *user_stack_vanished_function(const struct user_stack *stack);
/* Adds the function at @place, which must have an object, after those that are inlined there. */
void user_place_describe(struct user_place place, struct symbolizer *symbolizer,
			 struct frame_list *frames);
