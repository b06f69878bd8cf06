#include "locks/frame_roles.h"

#include <string.h>

#include "util/text.h"

/* Each list ends with NULL. The names are matched without leading underscores or clone suffixes. */
static const char *const locking[] = {
	"*queued_spin_*", "queued_read_*", "queued_write_*",	"raw_spin_*",
	"raw_read_*",	  "raw_write_*",   "raw_res_spin_*",	"osq_lock",
	"task_rq_lock",	  "mutex_*",	   "ww_mutex_*",	"rwsem_*",
	"down",		  "down_*",	   "downgrade_write",	"up",
	"up_read*",	  "up_write*",	   "percpu_down_*",	"percpu_up_*",
	"percpu_rwsem_*", "rt_mutex_*",	   "rt_spin_*",		"rt_read_*",
	"rt_write_*",	  "rtlock_*",	   "rwbase_*",		"*_dec_and_*lock*",
	"pv_wait_*",	  "pv_queued_*",   "raw_callee_save_*", NULL,
};

static const char *const releasing[] = {
	"*unlock*", "*release*", "up", "up_*", "percpu_up_*", "rwsem_wake", "*downgrade*", NULL,
};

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

static const char *const locking_headers[] = {
	"spinlock*.h", "qspinlock*.h",	 "rwlock*.h", "qrwlock*.h",    "mutex.h",   "ww_mutex.h",
	"rwsem.h",     "percpu-rwsem.h", "seqlock.h", "local_lock*.h", "cleanup.h", NULL,
};

static const char *const lock_words[] = {
	"lock", "lock_*", "*_lock", "*_lock_*", "*unlock*", "*trylock*", "*_down_*", "*_up_*", NULL,
};

/* The first match counts. */
static const struct sleeping_function {
	const char *pattern;
	enum wait_type type;
	enum wait_mode mode;
} sleeping[] = {
	{ "mutex_lock*", WAIT_MUTEX, WAIT_EXCLUSIVE },
	{ "ww_mutex_lock*", WAIT_MUTEX, WAIT_EXCLUSIVE },
	{ "down_read*", WAIT_RWSEM, WAIT_READ },
	{ "rwsem_down_read*", WAIT_RWSEM, WAIT_READ },
	{ "down_write*", WAIT_RWSEM, WAIT_WRITE },
	{ "rwsem_down_write*", WAIT_RWSEM, WAIT_WRITE },
	{ "down", WAIT_SEMAPHORE, WAIT_EXCLUSIVE },
	{ "down_*", WAIT_SEMAPHORE, WAIT_EXCLUSIVE },
	{ "percpu_down_read*", WAIT_PERCPU_RWSEM, WAIT_READ },
	{ "percpu_down_write*", WAIT_PERCPU_RWSEM, WAIT_WRITE },
	{ "rt_read_lock*", WAIT_RWLOCK, WAIT_READ },
	{ "rt_write_lock*", WAIT_RWLOCK, WAIT_WRITE },
	{ "rt_spin_lock*", WAIT_RTMUTEX, WAIT_EXCLUSIVE },
	{ "rt_mutex_lock*", WAIT_RTMUTEX, WAIT_EXCLUSIVE },
};

static char *plain_name(const char *name)
{
	name += strspn(name, "_");
	return xstrndup(name, strcspn(name, "."));
}

static bool matches_any(const char *const *patterns, const char *name)
{
	_free_ char *plain = plain_name(name);

	for (; *patterns; patterns++)
		if (glob_match(*patterns, plain))
			return true;
	return false;
}

bool function_is_locking(const char *name)
{
	return matches_any(locking, name);
}

bool function_releases(const char *name)
{
	return matches_any(releasing, name);
}

bool function_is_tracing(const char *name)
{
	return matches_any(tracing, name);
}

bool function_sleeps_for(const char *name, enum wait_type *type, enum wait_mode *mode)
{
	_free_ char *plain = plain_name(name);

	for (size_t i = 0; i < ARRAY_SIZE(sleeping); i++) {
		if (!glob_match(sleeping[i].pattern, plain))
			continue;
		*type = sleeping[i].type;
		*mode = sleeping[i].mode;
		return true;
	}
	return false;
}

bool inline_wraps_locking(const char *name, const char *file)
{
	const char *base = file ? path_base(file) : "";

	if (file && name && str_starts(file, "kernel/") && function_is_locking(name))
		return true;
	if (!file || !str_ends(file, ".h") ||
	    !(str_starts(file, "kernel/") || strstr(file, "include/")))
		return false;
	for (const char *const *pattern = locking_headers; *pattern; pattern++)
		if (glob_match(*pattern, base))
			return true;
	return name && matches_any(lock_words, name);
}
