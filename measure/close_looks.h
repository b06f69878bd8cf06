/* Choosing the tasks of a sample whose stacks are worth taking, and taking them. */
#pragma once

#include "measure/sample.h"

struct close_looker {
	struct looks *looks;
	struct holders *holders;
	struct program_stacks *programs;
	void (*seen)(void *data, const struct close_look *close); /* is told of each */
	void *data;
	ARRAY(struct close_look) previous; /* a task that has not run since has the same stack */
};

/*
 * Fills in @sample's holders, suspects and inquiries. With @nearest, it looks at each lock's own
 * holder too, and at many more. Returns how many stacks it had to take.
 */
size_t close_looks_take(struct close_looker *looker, struct sample *sample, bool nearest);
/* As looks_close_up(), with the task's stack in its program. */
bool close_look_take(struct close_looker *looker, const struct look *last,
		     struct close_look *close);
