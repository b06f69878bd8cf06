#include "locks/frame_roles.h"

#include <string.h>

#include "util/text.h"

/* Each list ends with NULL. The names are matched without leading underscores or clone suffixes. */
static const char *const tracing[] = {
	"bpf_trace_run*",
	"bpf_trace_*",
	"traceiter_*",
	"trace_contention_*",
	"trace_contended_*",
	"trace_call_bpf",
	"kprobe_perf_func",
	"kprobe_dispatcher",
	"kprobe_ftrace_handler",
	"kprobe_int3_handler",
	"aggr_pre_handler",
	"opt_pre_handler",
	"optimized_callback",
	"ftrace_*call*",
	"ftrace_trampoline",
	"*ftrace_ops_list_func",
	"ftrace_ops_assist_func",
	"kretprobe_trampoline",
	"arch_rethook_trampoline",
	"return_to_handler",
	NULL,
};

static const char *const bookkeeping[] = {
	"fentry__",	  "*preempt_schedule*", "*cond_resched",
	"*might_resched", "rcu_read_*",		"local_bh_enable*",
	"SCT__tp_func_*", "*_do_trace_*",	"*WARN*",
	"warn_*",	  "stack_chk_fail",	NULL,
};

static const char *const locking_headers[] = {
	"spinlock*.h", "qspinlock*.h",	 "rwlock*.h", "qrwlock*.h",    "mutex.h",   "ww_mutex.h",
	"rwsem.h",     "percpu-rwsem.h", "seqlock.h", "local_lock*.h", "cleanup.h", NULL,
};

static const char *const lock_words[] = {
	"lock", "lock_*", "*_lock", "*_lock_*", "*unlock*", "*trylock*", "*_down_*", "*_up_*", NULL,
};

static const char *const probing[] = {
	"*kprobe*",    "*kretprobe*", "*rethook*",	 "ftrace_*",
	"*text_poke*", "htab_*",      "pcpu_freelist_*", NULL,
};

static const char *const machinery_files[] = {
	"kernel/locking/*",
	"kernel/kprobes.c",
	"kernel/trace/*",
	"kernel/events/core.c",
	"kernel/bpf/hashtab.c",
	"kernel/bpf/percpu_freelist.c",
	"kernel/bpf/stackmap.c",
	"arch/*/kernel/kprobes/*",
	"arch/*/kernel/alternative.c",
	"arch/*/kernel/ftrace.c",
	NULL,
};

static bool matches_any(const char *const *patterns, const char *text)
{
	while (*patterns && !glob_matches(*patterns, text))
		patterns++;
	return *patterns;
}

static bool name_matches(const char *const *patterns, const char *name)
{
	const char *start = name + strspn(name, "_");
	_free_ char *plain = xstrndup(start, strcspn(start, "."));

	return matches_any(patterns, plain);
}

bool function_is_tracing(const char *name)
{
	return name_matches(tracing, name);
}

bool function_is_bookkeeping(const char *name)
{
	return name_matches(bookkeeping, name) || function_is_tracing(name);
}

bool is_probe_machinery(const char *name, const char *file)
{
	return (file && matches_any(machinery_files, file)) || function_implements_lock(name) ||
	       name_matches(probing, name);
}

bool inline_wraps_locking(const char *name, const char *file)
{
	if (file && name && str_starts(file, "kernel/") && function_is_locking(name))
		return true;
	if (!file || !str_ends(file, ".h") ||
	    !(str_starts(file, "kernel/") || strstr(file, "include/")))
		return false;
	return matches_any(locking_headers, path_base(file)) ||
	       (name && name_matches(lock_words, name));
}
