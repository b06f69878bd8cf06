/* Java's methods, lines and locks, read from a HotSpot JVM's memory. */
#pragma once

#include "analysis/hotspot.h"
#include "analysis/user_stacks.h"

/*
 * Adds the frames that two words stand for: none for a stub, and several for inlined methods. What
 * cannot be read has only an address. One that @enters_monitor is past the bytecode that does.
 */
void hotspot_add_frames(const struct hotspot *jvm, struct process_memory *memory,
			const __u64 *words, bool enters_monitor, struct managed_frames *frames);
/* Finds the caller in a @stack with its frames, and what it waits for. @blocker is a class. */
void hotspot_classify(const struct hotspot *jvm, struct process_memory *memory, uint64_t blocker,
		      struct user_stack *stack);
