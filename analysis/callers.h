/* From a raw kernel stack to the code that took or released the lock. */
#pragma once

#include "analysis/symbolizer.h"

struct callers {
	/* From the code that wanted the lock outwards: no locking, tracing or wrapper's frames. */
	struct frame_list frames;
	/* The locking function that the caller called, or NULL; and its address. */
	const char *primitive;
	uint64_t primitive_address;
	struct code_symbol direct; /* the function that has that call, be it a wrapper */
	bool releases;		   /* one of the locking frames releases a lock */
	bool indirect; /* the caller may have called something else, which then jumped there */
	/* Where the raw stack goes on after the locking frames. */
	size_t first;
};

/* For a stack that was taken by a probe or tracepoint in the locking code. */
void callers_of_event(struct symbolizer *symbolizer, struct raw_stack stack,
		      struct callers *callers);
/* Every frame of a stack that was taken in any other code. */
void frames_of_stack(struct symbolizer *symbolizer, struct raw_stack stack,
		     struct frame_list *frames);
/* For a sleeping task's stack, which the kernel gives without most of its locking frames. */
void callers_of_blocked_task(struct symbolizer *symbolizer, struct raw_stack stack,
			     struct callers *callers);
/* Only the @primitive of the same, which reads no debug data. */
const char *primitive_of_blocked_task(struct symbolizer *symbolizer, struct raw_stack stack);
void callers_free(struct callers *callers);
