/* From a thread's registers and the words on its stack to its frames, without frame pointers. */
#pragma once

#include "analysis/user_spaces.h"
#include "bpf/futex.h"

struct user_frame {
	uint64_t address;	 /* where the thread goes on */
	struct user_place place; /* of the byte before that */
	struct unwind_rule rule;
	bool rule_is_new;
};

/* Innermost first. */
struct user_frames {
	ARRAY_OF(struct user_frame);
};

/* A stack in one process at one moment. Its addresses are distances from a stack pointer. */
struct user_stack_reader {
	struct space *space;
	uint64_t time_ns;
	/* The word at @distance: as it is, or with @in_stack as a distance too. Negative if
	 * unknown. */
	int64_t (*word_at)(void *data, int64_t distance, bool in_stack);
	void *data;
	uint64_t link; /* the link register, in the innermost frame; or 0 */
};

struct user_frame *user_frames_add(struct user_frames *frames, struct space *space,
				   uint64_t time_ns, uint64_t address);
/* Goes on from the last frame, whose stack pointer is at distance 0 and frame pointer at @fp. */
void user_frames_unwind(struct user_frames *frames, const struct user_stack_reader *reader,
			int64_t fp, size_t limit);

#define USER_COPY_FRAME_LIMIT 64

struct user_registers {
	uint64_t ip, sp, fp; /* @ip is the next instruction to run, not a return address */
	uint64_t link;
};

/* The bytes from the stack pointer up. */
struct stack_copy {
	const void *bytes;
	size_t size;
};

/* Returns the distance of the word that it needed and the copy was too short for; else 0. */
uint64_t user_unwind(struct space *space, uint64_t time_ns, struct user_registers registers,
		     struct stack_copy copy, struct user_frames *frames);
