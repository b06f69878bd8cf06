/* From what the futex programs kept of a thread's stack to its frames, and to what it waits for. */
#pragma once

#include "analysis/symbolizer.h"
#include "analysis/user_roles.h"
#include "analysis/user_unwind.h"

/* A frame of a Java or Python program. It owns its strings, any of which may be NULL. */
struct managed_frame {
	char *function, *file;
	uint64_t address; /* of compiled code without a name */
	uint32_t line;
	bool inlined;
};

struct managed_frames {
	ARRAY_OF(struct managed_frame);
};

/* What would show that a wait of unknown purpose is for a lock. See struct futex_conduct. */
enum lock_proof {
	PROOF_NONE,
	PROOF_HANDOVERS,
	PROOF_WAKE,
	PROOF_PEER, /* its process had gone: a stack that was read waits there for a lock */
};

struct user_stack {
	struct space *space;
	uint64_t process, time_ns;
	pid_t pid;
	char comm[COMM_SIZE];
	struct user_shape shape;
	struct user_frames frames;
	/* In their place, unless it is a STACK_NATIVE; and the file that runs them, or NULL. */
	struct managed_frames managed;
	char *runtime;

	enum wait_purpose purpose;
	enum lock_proof proof;
	enum wait_type type;
	enum wait_mode mode;
	uint32_t futex_offset; /* in the lock */
	size_t caller;	       /* the first frame that is not the locking code's */
	bool passes_lock;      /* that frame's call has the lock for its first argument */
	bool has_own_wrappers; /* the lock is of the program's making, so it may be further out */
	bool on_python_semaphore;
	const char *family; /* "malloc", for one of the C library's own locks; or NULL */
};

/* Finds the frames of a native one. Set all that comes before them first. */
void user_stack_unwind(struct user_stack *stack, const struct stack *words);
void user_stack_free(struct user_stack *stack);
/* Adds the frames from the caller outwards, through inlining. */
void user_stack_describe(const struct user_stack *stack, struct symbolizer *symbolizer,
			 struct frame_list *frames);
/* The function that the caller called, if that then jumped to the locking code; or NULL. */
const struct symbol *user_stack_vanished_function(const struct user_stack *stack);
/* Adds the function at @place, which must have an object, after those that are inlined there. */
void user_place_describe(struct user_place place, struct symbolizer *symbolizer,
			 struct frame_list *frames);
