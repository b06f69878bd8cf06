/* What a look from outside at a thread's stack tells of a call that was seen to begin. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* 0 if the thread is running. */
uint64_t thread_stack_pointer(pid_t tid);

enum return_address_state {
	RETURN_ADDRESS_STANDS,
	RETURN_ADDRESS_GONE,
	RETURN_ADDRESS_UNREADABLE,
};

/* For a call that began with the stack pointer at @place. @stack_pointer is 0 if not known. */
enum return_address_state thread_return_address(pid_t tid, uint64_t place, uint64_t stack_pointer,
						uint64_t address);
