/* From an argument as tracefs takes it to a struct fetch. */
#pragma once

#include "bpf/fetch.h"
#include "symbols/kernel/kernel.h"

struct fetch_setting {
	struct kernel *kernel; /* for @symbol; NULL in a program */
	bool in_program;
	bool after_return; /* $argN is then word N - 1 of what was saved */
};

/*
 * @text is FETCH[:TYPE], in tracefs's syntax. It may also use $retval2, the second word of a
 * result; and for a tracepoint $record, and $dynamicOFFSET.
 */
struct error *fetch_compile(const char *text, const struct fetch_setting *setting,
			    struct fetch *fetch);
