/* CPython's threads, frames and code objects, in each version. */
#pragma once

#include "analysis/process_memory.h"
#include "analysis/user_stacks.h"
#include "bpf/managed.h"

struct cpython;

/* Whether a file of this name is the interpreter, as a program or a library. */
bool file_is_cpython(const char *name);
/* By that name. NULL if the layout of that version or build is not known. */
const struct cpython *cpython_named(const char *name);
/* The versions that are known, from 0 on, and then NULL. */
const struct cpython *cpython_version(size_t index);
uint32_t cpython_key(const struct cpython *python);
struct managed_runtime cpython_runtime(const struct cpython *python);
/* Adds a frame, by its two words. False if they make no sense. */
bool cpython_add_frame(const struct cpython *python, struct process_memory *memory,
		       const __u64 *words, struct managed_frames *frames);
/* For a @stack with its frames, supposing that it sleeps on a semaphore of the interpreter's. */
void cpython_classify(const struct cpython *python, struct process_memory *memory,
		      const __u64 *innermost, struct user_stack *stack);
