#include "measure/thread_stack.h"

#include "arch/arch.h"
#include "bpf/user_calls.h"
#include "symbols/user/process.h"
#include "util/file.h"

/* The line ends with it and the instruction pointer. */
uint64_t thread_stack_pointer(pid_t tid)
{
	_free_ char *line = file_read_line("/proc/%d/syscall", tid);
	_strings_ struct strings words = {};
	uint64_t value;

	strings_split(&words, line ?: "", " ");
	return words.count >= 3 && parse_u64(words.items[words.count - 2], 0, &value) ? value : 0;
}

enum return_address_state thread_return_address(pid_t tid, uint64_t place, uint64_t stack_pointer,
						uint64_t address)
{
	uint64_t word, lowest = stack_pointer;

	/* A link register is saved anywhere in the frame, or not at all if there is no frame. */
	if (!arch_has_link_register(arch_running())) {
		lowest = place;
		place += sizeof(word);
	} else if (place == stack_pointer) {
		return RETURN_ADDRESS_STANDS;
	} else if (!stack_pointer || place - stack_pointer > SAME_STACK_REACH) {
		lowest = place - SAME_STACK_REACH;
	}
	while (place > lowest) {
		if (!process_read(tid, place -= sizeof(word), &word, sizeof(word)))
			return RETURN_ADDRESS_UNREADABLE;
		if (arch_unsign(word) == address)
			return RETURN_ADDRESS_STANDS;
	}
	return RETURN_ADDRESS_GONE;
}
