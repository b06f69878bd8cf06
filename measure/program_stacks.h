/*
 * The stacks of tasks in their programs, each with a small id. It needs no lock of theirs and no
 * frame pointers, and an id keeps its meaning after its process has exited. One thread at a time.
 */
#pragma once

#include "analysis/user_stacks.h"
#include "bpf/program_stacks.h"

struct session;
struct program_stacks;

/* Before loading. */
struct program_stacks *program_stacks_new(struct session *session);
/* After it. Where that fails, every id is 0, and the recording says why. */
void program_stacks_start(struct program_stacks *stacks);
void program_stacks_free(struct program_stacks *stacks);
/* Call it a few times a second. */
void program_stacks_tick(struct program_stacks *stacks);

/*
 * These give an id, or 0. Equal stacks of one process have one id, but for those that were taken
 * before its maps had come. The first use of a file takes as long as opening it does.
 */

/* For what program_stack_copy() has just returned in a BPF program. */
uint32_t program_stacks_claim(struct program_stacks *stacks, uint32_t ticket);
/* For a task that is in the kernel, by its task_struct. *@head, unless NULL, gets all but the
 * bytes. */
uint32_t program_stacks_take(struct program_stacks *stacks, uint64_t task,
			     struct program_stack_copy *head);

/* Its space, time and frames. NULL for 0, for a forgotten id, if its maps never came, and if one of
 * its files has changed. */
const struct user_stack *program_stacks_get(struct program_stacks *stacks, uint32_t id);
/* Appends its frames, through inlining. */
void program_stacks_describe(struct program_stacks *stacks, uint32_t id, struct frame_list *frames);
/* @kernel's frames, then those. */
const struct rec_stack *program_stacks_join(struct program_stacks *stacks,
					    struct recording *recording,
					    const struct frame_list *kernel, uint32_t id);
/* Adds a note if programs' stacks cannot be had. */
void program_stacks_record(const struct program_stacks *stacks, struct recording *recording);

/* For a long run: forgets the ids that were not given out, kept or described since the last call.
 */
void program_stacks_forget(struct program_stacks *stacks);
void program_stacks_keep(struct program_stacks *stacks, uint32_t id);
