#include "locks/functions.h"

#include <string.h>

#include "util/text.h"

/* The first match counts. The rt_ forms are PREEMPT_RT's, where these locks sleep. */
static const struct lock_function functions[] = {
	{ "_raw_spin_lock*", ACTION_TAKE, "spinlock", NULL },
	{ "_raw_spin_trylock*", ACTION_TRY, "spinlock", NULL },
	{ "_raw_spin_unlock*", ACTION_RELEASE, "spinlock", NULL },
	{ "rt_spin_lock_unlock", ACTION_UNMEASURED, "spinlock", NULL },
	{ "rt_spin_lock*", ACTION_TAKE, "spinlock", NULL },
	{ "rt_spin_trylock*", ACTION_TRY, "spinlock", NULL },
	{ "rt_spin_unlock", ACTION_RELEASE, "spinlock", NULL },

	{ "_raw_read_lock*", ACTION_TAKE, "rwlock", "read" },
	{ "_raw_read_trylock", ACTION_TRY, "rwlock", "read" },
	{ "_raw_read_unlock*", ACTION_RELEASE, "rwlock", "read" },
	{ "_raw_write_lock*", ACTION_TAKE, "rwlock", "write" },
	{ "_raw_write_trylock", ACTION_TRY, "rwlock", "write" },
	{ "_raw_write_unlock*", ACTION_RELEASE, "rwlock", "write" },
	{ "rt_read_lock", ACTION_TAKE, "rwlock", "read" },
	{ "rt_read_trylock", ACTION_TRY, "rwlock", "read" },
	{ "rt_read_unlock", ACTION_RELEASE, "rwlock", "read" },
	{ "rt_write_lock*", ACTION_TAKE, "rwlock", "write" },
	{ "rt_write_trylock", ACTION_TRY, "rwlock", "write" },
	{ "rt_write_unlock", ACTION_RELEASE, "rwlock", "write" },

	{ "mutex_lock_interruptible*", ACTION_ATTEMPT, "mutex", NULL },
	{ "mutex_lock_killable*", ACTION_ATTEMPT, "mutex", NULL },
	{ "_mutex_lock_killable", ACTION_ATTEMPT, "mutex", NULL },
	{ "mutex_lock", ACTION_TAKE, "mutex", NULL },
	{ "mutex_lock_nested", ACTION_TAKE, "mutex", NULL },
	{ "mutex_lock_io*", ACTION_TAKE, "mutex", NULL },
	{ "_mutex_lock_nest_lock", ACTION_TAKE, "mutex", NULL },
	{ "mutex_trylock", ACTION_TRY, "mutex", NULL },
	{ "_mutex_trylock_nest_lock", ACTION_TRY, "mutex", NULL },
	{ "mutex_unlock", ACTION_RELEASE, "mutex", NULL },
	{ "ww_mutex_lock*", ACTION_ATTEMPT, "mutex", NULL },
	{ "ww_mutex_trylock", ACTION_TRY, "mutex", NULL },
	{ "ww_mutex_unlock", ACTION_RELEASE, "mutex", NULL },

	{ "down_read_trylock", ACTION_TRY, "rwsem", "read" },
	{ "down_read_interruptible", ACTION_ATTEMPT, "rwsem", "read" },
	{ "down_read_killable*", ACTION_ATTEMPT, "rwsem", "read" },
	{ "down_read", ACTION_TAKE, "rwsem", "read" },
	{ "down_read_nested", ACTION_TAKE, "rwsem", "read" },
	{ "down_read_non_owner", ACTION_TAKE, "rwsem", "read" },
	{ "up_read", ACTION_RELEASE, "rwsem", "read" },
	{ "up_read_non_owner", ACTION_RELEASE, "rwsem", "read" },
	{ "down_write_trylock", ACTION_TRY, "rwsem", "write" },
	{ "down_write_killable*", ACTION_ATTEMPT, "rwsem", "write" },
	{ "down_write", ACTION_TAKE, "rwsem", "write" },
	{ "down_write_nested", ACTION_TAKE, "rwsem", "write" },
	{ "_down_write_nest_lock", ACTION_TAKE, "rwsem", "write" },
	{ "up_write", ACTION_RELEASE, "rwsem", "write" },
	{ "downgrade_write", ACTION_RELEASE, "rwsem", "write" },

	{ "rt_mutex_lock_interruptible", ACTION_ATTEMPT, "rtmutex", NULL },
	{ "rt_mutex_lock_killable", ACTION_ATTEMPT, "rtmutex", NULL },
	{ "rt_mutex_lock", ACTION_TAKE, "rtmutex", NULL },
	{ "rt_mutex_lock_nested", ACTION_TAKE, "rtmutex", NULL },
	{ "rt_mutex_trylock", ACTION_TRY, "rtmutex", NULL },
	{ "rt_mutex_unlock", ACTION_RELEASE, "rtmutex", NULL },

	{ "*atomic_dec_and_*lock*", ACTION_UNMEASURED, NULL, NULL },
	{ "refcount_dec_and_*lock*", ACTION_UNMEASURED, NULL, NULL },
	{ "down", ACTION_UNMEASURED, NULL, NULL },
	{ "down_interruptible", ACTION_UNMEASURED, NULL, NULL },
	{ "down_killable", ACTION_UNMEASURED, NULL, NULL },
	{ "down_timeout", ACTION_UNMEASURED, NULL, NULL },
	{ "down_trylock", ACTION_UNMEASURED, NULL, NULL },
	{ "percpu_down_write", ACTION_UNMEASURED, NULL, NULL },
};

const struct lock_function *lock_function_named(const char *name)
{
	/* Most calls are settled without trying every pattern. */
	if (!name || !(strstr(name, "lock") || str_starts(name, "down") || str_starts(name, "up_")))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		if (glob_match(functions[i].pattern, name))
			return &functions[i];
	return NULL;
}

bool lock_function_pairs(const struct lock_function *take, const struct lock_function *release)
{
	return str_equal(take->type, release->type) && str_equal(take->mode, release->mode);
}

bool is_probe_machinery(const char *name, const char *file)
{
	static const char *const files[] = {
		"kernel/locking/*",	  "kernel/kprobes.c",	     "kernel/trace/*",
		"kernel/events/core.c",	  "kernel/bpf/hashtab.c",    "kernel/bpf/percpu_freelist.c",
		"kernel/bpf/stackmap.c",  "arch/*/kernel/kprobes/*", "arch/*/kernel/alternative.c",
		"arch/*/kernel/ftrace.c",
	};
	static const char *const names[] = {
		"raw_spin_lock*",
		"raw_spin_trylock*",
		"raw_read_*",
		"raw_write_*lock*",
		"*queued_*_lock*",
		"mutex_*",
		"ww_mutex_*",
		"rt_mutex_*",
		"rt_spin_*",
		"rtlock_*",
		"rwbase_*",
		"rwsem_*",
		"down",
		"down_*",
		"up",
		"up_read",
		"up_write",
		"*kprobe*",
		"*kretprobe*",
		"*rethook*",
		"ftrace_*",
		"*text_poke*",
		"htab_*",
		"pcpu_freelist_*",
	};

	for (size_t i = 0; file && i < ARRAY_SIZE(files); i++)
		if (glob_match(files[i], file))
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (glob_match(names[i], name + strspn(name, "_")))
			return true;
	return false;
}

/* "inode.i_rwsem" may be "xfs_inode.i_vnode.i_rwsem" elsewhere, so only the last parts count. */
bool locks_may_be_same(const char *a, const char *b)
{
	if (!a || !b)
		return true;
	a = strrchr(a, '.') ? strrchr(a, '.') + 1 : a;
	b = strrchr(b, '.') ? strrchr(b, '.') + 1 : b;
	return strcspn(a, "[") == strcspn(b, "[") && !strncmp(a, b, strcspn(a, "["));
}
