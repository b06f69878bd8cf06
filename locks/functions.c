#include "locks/functions.h"

#include <string.h>

#include "util/text.h"

/* A row leaves out the columns that it has no use for. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define NO_TYPE WAIT_TYPE_COUNT

/* The first match counts. */
const struct lock_function kernel_lock_functions[] = {
	{ "_raw_spin_lock*", LOCK_ACQUIRE, WAIT_SPINLOCK },
	{ "_raw_spin_trylock*", LOCK_TRYLOCK, WAIT_SPINLOCK },
	{ "_raw_spin_unlock*", LOCK_RELEASE, WAIT_SPINLOCK },
	{ "rt_spin_lock_unlock", LOCK_UNMEASURED, WAIT_SPINLOCK, WAIT_EXCLUSIVE, ON_RTMUTEX },
	{ "rt_spin_lock*", LOCK_ACQUIRE, WAIT_SPINLOCK, WAIT_EXCLUSIVE, ON_RTMUTEX },
	{ "rt_spin_trylock*", LOCK_TRYLOCK, WAIT_SPINLOCK, WAIT_EXCLUSIVE, ON_RTMUTEX },
	{ "rt_spin_unlock", LOCK_RELEASE, WAIT_SPINLOCK, WAIT_EXCLUSIVE, ON_RTMUTEX },
	{ "native_queued_spin_lock_slowpath", LOCK_SLOW_PATH, WAIT_SPINLOCK },
	{ "__pv_queued_spin_lock_slowpath", LOCK_SLOW_PATH, WAIT_SPINLOCK },
	{ "queued_spin_lock_slowpath", LOCK_SLOW_PATH, WAIT_SPINLOCK },
	{ "do_raw_spin_lock", LOCK_INTERNAL, WAIT_SPINLOCK },

	{ "_raw_read_lock*", LOCK_ACQUIRE, WAIT_RWLOCK, WAIT_READ },
	{ "_raw_read_trylock", LOCK_TRYLOCK, WAIT_RWLOCK, WAIT_READ },
	{ "_raw_read_unlock*", LOCK_RELEASE, WAIT_RWLOCK, WAIT_READ },
	{ "_raw_write_lock*", LOCK_ACQUIRE, WAIT_RWLOCK, WAIT_WRITE },
	{ "_raw_write_trylock", LOCK_TRYLOCK, WAIT_RWLOCK, WAIT_WRITE },
	{ "_raw_write_unlock*", LOCK_RELEASE, WAIT_RWLOCK, WAIT_WRITE },
	{ "rt_read_lock", LOCK_ACQUIRE, WAIT_RWLOCK, WAIT_READ, ON_RTMUTEX },
	{ "rt_read_trylock", LOCK_TRYLOCK, WAIT_RWLOCK, WAIT_READ, ON_RTMUTEX },
	{ "rt_read_unlock", LOCK_RELEASE, WAIT_RWLOCK, WAIT_READ, ON_RTMUTEX },
	{ "rt_write_lock*", LOCK_ACQUIRE, WAIT_RWLOCK, WAIT_WRITE, ON_RTMUTEX },
	{ "rt_write_trylock", LOCK_TRYLOCK, WAIT_RWLOCK, WAIT_WRITE, ON_RTMUTEX },
	{ "rt_write_unlock", LOCK_RELEASE, WAIT_RWLOCK, WAIT_WRITE, ON_RTMUTEX },
	{ "queued_read_lock_slowpath", LOCK_SLOW_PATH, WAIT_RWLOCK, WAIT_READ },
	{ "queued_write_lock_slowpath", LOCK_SLOW_PATH, WAIT_RWLOCK, WAIT_WRITE },

	{ "mutex_lock_interruptible*", LOCK_INTERRUPTIBLE, WAIT_MUTEX },
	{ "mutex_lock_killable*", LOCK_INTERRUPTIBLE, WAIT_MUTEX },
	{ "_mutex_lock_killable", LOCK_INTERRUPTIBLE, WAIT_MUTEX },
	{ "mutex_lock", LOCK_ACQUIRE, WAIT_MUTEX },
	{ "mutex_lock_nested", LOCK_ACQUIRE, WAIT_MUTEX },
	{ "mutex_lock_io*", LOCK_ACQUIRE, WAIT_MUTEX },
	{ "_mutex_lock_nest_lock", LOCK_ACQUIRE, WAIT_MUTEX },
	{ "mutex_trylock", LOCK_TRYLOCK, WAIT_MUTEX },
	{ "_mutex_trylock_nest_lock", LOCK_TRYLOCK, WAIT_MUTEX },
	{ "mutex_unlock", LOCK_RELEASE, WAIT_MUTEX },
	{ "ww_mutex_lock*", LOCK_INTERRUPTIBLE, WAIT_MUTEX },
	{ "ww_mutex_trylock", LOCK_TRYLOCK, WAIT_MUTEX },
	{ "ww_mutex_unlock", LOCK_RELEASE, WAIT_MUTEX },
	{ "__mutex_lock", LOCK_SLOW_PATH, WAIT_MUTEX,
	  .stand_ins = "__mutex_lock_slowpath __mutex_lock_killable_slowpath "
		       "__mutex_lock_interruptible_slowpath" },
	{ "__ww_mutex_lock", LOCK_SLOW_PATH, WAIT_MUTEX,
	  .stand_ins = "__ww_mutex_lock_slowpath __ww_mutex_lock_interruptible_slowpath" },
	{ "~mutex_lock*", LOCK_INTERNAL, WAIT_MUTEX },
	{ "~ww_mutex_lock*", LOCK_INTERNAL, WAIT_MUTEX },

	{ "down_read_trylock", LOCK_TRYLOCK, WAIT_RWSEM, WAIT_READ },
	{ "down_read_interruptible", LOCK_INTERRUPTIBLE, WAIT_RWSEM, WAIT_READ },
	{ "down_read_killable*", LOCK_INTERRUPTIBLE, WAIT_RWSEM, WAIT_READ },
	{ "down_read", LOCK_ACQUIRE, WAIT_RWSEM, WAIT_READ },
	{ "down_read_nested", LOCK_ACQUIRE, WAIT_RWSEM, WAIT_READ },
	{ "down_read_non_owner", LOCK_ACQUIRE, WAIT_RWSEM, WAIT_READ },
	{ "up_read", LOCK_RELEASE, WAIT_RWSEM, WAIT_READ },
	{ "up_read_non_owner", LOCK_RELEASE, WAIT_RWSEM, WAIT_READ },
	{ "down_write_trylock", LOCK_TRYLOCK, WAIT_RWSEM, WAIT_WRITE },
	{ "down_write_killable*", LOCK_INTERRUPTIBLE, WAIT_RWSEM, WAIT_WRITE },
	{ "down_write", LOCK_ACQUIRE, WAIT_RWSEM, WAIT_WRITE },
	{ "down_write_nested", LOCK_ACQUIRE, WAIT_RWSEM, WAIT_WRITE },
	{ "_down_write_nest_lock", LOCK_ACQUIRE, WAIT_RWSEM, WAIT_WRITE },
	{ "up_write", LOCK_RELEASE, WAIT_RWSEM, WAIT_WRITE },
	{ "downgrade_write", LOCK_RELEASE, WAIT_RWSEM, WAIT_WRITE },
	{ "rwsem_down_read_slowpath", LOCK_SLOW_PATH, WAIT_RWSEM, WAIT_READ,
	  .stand_ins = "__rwbase_read_lock" },
	{ "rwsem_down_write_slowpath", LOCK_SLOW_PATH, WAIT_RWSEM, WAIT_WRITE },
	{ "~down_read*", LOCK_INTERNAL, WAIT_RWSEM, WAIT_READ },
	{ "~down_write*", LOCK_INTERNAL, WAIT_RWSEM, WAIT_WRITE },

	{ "rt_mutex_lock_interruptible", LOCK_INTERRUPTIBLE, WAIT_RTMUTEX },
	{ "rt_mutex_lock_killable", LOCK_INTERRUPTIBLE, WAIT_RTMUTEX },
	{ "rt_mutex_lock", LOCK_ACQUIRE, WAIT_RTMUTEX },
	{ "rt_mutex_lock_nested", LOCK_ACQUIRE, WAIT_RTMUTEX },
	{ "rt_mutex_trylock", LOCK_TRYLOCK, WAIT_RTMUTEX },
	{ "rt_mutex_unlock", LOCK_RELEASE, WAIT_RTMUTEX },
	/* What lies between it and its stand-in is declared inline, which makes it notrace. */
	{ "rt_mutex_slowlock", LOCK_SLOW_PATH, WAIT_RTMUTEX, .flags = SHARED_PATH,
	  .stand_ins = "rt_mutex_slowlock_block" },
	{ "rtlock_slowlock_locked", LOCK_SLOW_PATH, WAIT_RTMUTEX, .flags = SHARED_PATH },
	{ "~rt_mutex_lock*", LOCK_INTERNAL, WAIT_RTMUTEX },
	{ "~rt_mutex_slowlock*", LOCK_INTERNAL, WAIT_RTMUTEX, .flags = SHARED_PATH },
	{ "rtlock_slowlock*", LOCK_INTERNAL, WAIT_RTMUTEX, .flags = SHARED_PATH },
	{ "rwbase_write_lock", LOCK_INTERNAL, WAIT_RTMUTEX, .flags = SHARED_PATH },
	{ "__rwbase_read_lock", LOCK_INTERNAL, WAIT_RTMUTEX, .flags = SHARED_PATH },

	{ "percpu_down_write", LOCK_UNMEASURED, WAIT_PERCPU_RWSEM, WAIT_WRITE },
	{ "percpu_rwsem_wait", LOCK_SLOW_PATH, WAIT_PERCPU_RWSEM,
	  .flags = SHARED_PATH | READER_ARGUMENT },
	{ "~percpu_down_read*", LOCK_INTERNAL, WAIT_PERCPU_RWSEM, WAIT_READ },

	{ "down", LOCK_UNMEASURED, WAIT_SEMAPHORE },
	{ "down_interruptible", LOCK_UNMEASURED, WAIT_SEMAPHORE },
	{ "down_killable", LOCK_UNMEASURED, WAIT_SEMAPHORE },
	{ "down_timeout", LOCK_UNMEASURED, WAIT_SEMAPHORE },
	{ "down_trylock", LOCK_UNMEASURED, WAIT_SEMAPHORE },
	{ "__down_common", LOCK_SLOW_PATH, WAIT_SEMAPHORE,
	  .stand_ins = "__down __down_interruptible __down_killable __down_timeout" },
	{ "___down_common", LOCK_INTERNAL, WAIT_SEMAPHORE },
	{ "__down", LOCK_INTERNAL, WAIT_SEMAPHORE },
	{ "__down_*", LOCK_INTERNAL, WAIT_SEMAPHORE },

	{ "*atomic_dec_and_*lock*", LOCK_UNMEASURED, NO_TYPE, .flags = CALLS_LOCKS },
	{ "refcount_dec_and_*lock*", LOCK_UNMEASURED, NO_TYPE, .flags = CALLS_LOCKS },
	{ "~up", LOCK_INTERNAL, NO_TYPE, .flags = RELEASES },
	{ "~up_read*", LOCK_INTERNAL, NO_TYPE, .flags = RELEASES },
	{ "~up_write*", LOCK_INTERNAL, NO_TYPE, .flags = RELEASES },
	{ "~percpu_up_*", LOCK_INTERNAL, NO_TYPE, .flags = RELEASES },
	{ "rwsem_wake", LOCK_INTERNAL, NO_TYPE, .flags = RELEASES },
	{ "~downgrade_write", LOCK_INTERNAL, NO_TYPE, .flags = RELEASES },
	{ "~rwsem_downgrade*", LOCK_INTERNAL, NO_TYPE, .flags = RELEASES },
	{ "*queued_spin_*", LOCK_INTERNAL, NO_TYPE },
	{ "~queued_read_*", LOCK_INTERNAL, NO_TYPE },
	{ "~queued_write_*", LOCK_INTERNAL, NO_TYPE },
	{ "~raw_spin_lock*", LOCK_INTERNAL, NO_TYPE },
	{ "~raw_spin_trylock*", LOCK_INTERNAL, NO_TYPE },
	{ "~raw_read_*", LOCK_INTERNAL, NO_TYPE },
	{ "~raw_write_*lock*", LOCK_INTERNAL, NO_TYPE },
	{ "osq_lock", LOCK_INTERNAL, NO_TYPE },
	{ "~mutex_*", LOCK_INTERNAL, NO_TYPE },
	{ "~ww_mutex_*", LOCK_INTERNAL, NO_TYPE },
	{ "~rwsem_*", LOCK_INTERNAL, NO_TYPE },
	{ "~down_*", LOCK_INTERNAL, NO_TYPE },
	{ "~percpu_down_*", LOCK_INTERNAL, NO_TYPE },
	{ "~percpu_rwsem_*", LOCK_INTERNAL, NO_TYPE },
	{ "~rt_mutex_*", LOCK_INTERNAL, NO_TYPE },
	{ "~rt_spin_*", LOCK_INTERNAL, NO_TYPE },
	{ "~rt_read_*", LOCK_INTERNAL, NO_TYPE },
	{ "~rt_write_*", LOCK_INTERNAL, NO_TYPE },
	{ "~rtlock_*", LOCK_INTERNAL, NO_TYPE },
	{ "~rwbase_*", LOCK_INTERNAL, NO_TYPE },
	{ "~pv_wait_*", LOCK_INTERNAL, NO_TYPE },
	{ "~pv_queued_*", LOCK_INTERNAL, NO_TYPE },
	{ "~raw_spin_*", LOCK_INTERNAL, NO_TYPE, .flags = CALLS_LOCKS },
	{ "~raw_write_*", LOCK_INTERNAL, NO_TYPE, .flags = CALLS_LOCKS },
	{ "~raw_res_spin_*", LOCK_INTERNAL, NO_TYPE, .flags = CALLS_LOCKS },
	{ "~raw_callee_save_*", LOCK_INTERNAL, NO_TYPE, .flags = CALLS_LOCKS },
	{ "~task_rq_lock", LOCK_INTERNAL, NO_TYPE, .flags = CALLS_LOCKS },
	{ "*_dec_and_*lock*", LOCK_INTERNAL, NO_TYPE, .flags = CALLS_LOCKS },
	{},
};

/* Apart, since a program's names mean nothing in the kernel. They have no leading underscores. */
static const struct lock_function runtime_functions[] = {
	{ "pthread_mutex_*lock*", LOCK_ACQUIRE, WAIT_PTHREAD_MUTEX },
	{ "pthread_rwlock_*rdlock*", LOCK_ACQUIRE, WAIT_PTHREAD_RWLOCK, WAIT_READ },
	{ "pthread_rwlock_*wrlock*", LOCK_ACQUIRE, WAIT_PTHREAD_RWLOCK, WAIT_WRITE },
	{ "pthread_cond_*wait*", LOCK_CONDITION, WAIT_PTHREAD_MUTEX },
	{ "pthread_*join*", LOCK_IDLE, NO_TYPE },
	{ "pthread_barrier_*", LOCK_IDLE, NO_TYPE },
	{ "pthread_once*", LOCK_IDLE, NO_TYPE },
	{ "sem_*wait*", LOCK_IDLE, NO_TYPE },
	{ "new_sem_wait*", LOCK_IDLE, NO_TYPE },
	{ "cxa_guard_acquire", LOCK_IDLE, NO_TYPE },
	{ "std::__atomic_futex*", LOCK_IDLE, NO_TYPE },
	{ "std::*::Mutex::lock_contended", LOCK_ACQUIRE, WAIT_FUTEX },
	{ "std::*::RwLock::read_contended", LOCK_ACQUIRE, WAIT_FUTEX, WAIT_READ },
	{ "std::*::RwLock::write_contended", LOCK_ACQUIRE, WAIT_FUTEX, WAIT_WRITE },
	{ "std::*::Condvar::wait*", LOCK_IDLE, NO_TYPE },
	{ "std::*::Once::*", LOCK_IDLE, NO_TYPE },
	{ "std::*::park*", LOCK_IDLE, NO_TYPE },
	{ "parking_lot::*RawMutex::lock_slow", LOCK_ACQUIRE, WAIT_FUTEX },
	{ "parking_lot::*RawRwLock::lock_shared_slow", LOCK_ACQUIRE, WAIT_FUTEX, WAIT_READ },
	{ "parking_lot::*RawRwLock::*_slow", LOCK_ACQUIRE, WAIT_FUTEX, WAIT_WRITE },
	{ "parking_lot::*Condvar::*", LOCK_IDLE, NO_TYPE },
	{ "lll_*", LOCK_INTERNAL, NO_TYPE },
	{ "futex_abstimed_wait*", LOCK_INTERNAL, NO_TYPE },
	{ "futex_lock_pi*", LOCK_INTERNAL, NO_TYPE },
	{ "internal_syscall_cancel", LOCK_INTERNAL, NO_TYPE },
	{ "syscall_cancel*", LOCK_INTERNAL, NO_TYPE },
	{ "syscall_cp*", LOCK_INTERNAL, NO_TYPE },
	{ "sccp", LOCK_INTERNAL, NO_TYPE },
	{ "futex4_cp*", LOCK_INTERNAL, NO_TYPE },
	{ "timedwait", LOCK_INTERNAL, NO_TYPE },
	{ "timedwait_cp", LOCK_INTERNAL, NO_TYPE },
	{ "syscall", LOCK_INTERNAL, NO_TYPE },
	{ "pthread_rwlock_unlock", LOCK_INTERNAL, NO_TYPE },
	{ "malloc", LOCK_ALLOCATOR, WAIT_FUTEX },
	{ "calloc", LOCK_ALLOCATOR, WAIT_FUTEX },
	{ "realloc", LOCK_ALLOCATOR, WAIT_FUTEX },
	{ "free", LOCK_ALLOCATOR, WAIT_FUTEX },
	{ "cfree", LOCK_ALLOCATOR, WAIT_FUTEX },
	{ "posix_memalign", LOCK_ALLOCATOR, WAIT_FUTEX },
	{ "aligned_alloc", LOCK_ALLOCATOR, WAIT_FUTEX },
	{ "memalign", LOCK_ALLOCATOR, WAIT_FUTEX },
	{},
};

static const struct lock_function *match(const struct lock_function *table, const char *name)
{
	const char *plain = name + strspn(name, "_");

	for (const struct lock_function *row = table; row->pattern; row++) {
		const char *glob = row->pattern + (*row->pattern == '~');
		const char *text = glob == row->pattern ? name : plain;

		if ((*glob == *text || *glob == '*') && glob_matches(glob, text))
			return row;
	}
	return NULL;
}

static const struct lock_function *match_clone(const char *name)
{
	_free_ char *base = xstrndup(name, strcspn(name, "."));

	return match(kernel_lock_functions, base);
}

const struct lock_function *lock_function_named(const char *name)
{
	const struct lock_function *function;

	/* Most calls are settled without trying every pattern. */
	if (!name || !(strstr(name, "lock") || str_starts(name, "down") || str_starts(name, "up_")))
		return NULL;
	function = match(kernel_lock_functions, name);
	return function && function->action != LOCK_SLOW_PATH && function->action != LOCK_INTERNAL
		       ? function
		       : NULL;
}

const struct lock_function *lock_function_inlined_before(const char *name)
{
	return name && str_starts(name, "queued_") && str_ends(name, "_lock_slowpath")
		       ? match(kernel_lock_functions, name)
		       : NULL;
}

bool lock_function_acquires(const struct lock_function *function)
{
	return function->action == LOCK_ACQUIRE || function->action == LOCK_TRYLOCK ||
	       function->action == LOCK_INTERRUPTIBLE;
}

bool lock_function_pairs(const struct lock_function *acquire, const struct lock_function *release)
{
	return acquire->type == release->type && acquire->mode == release->mode;
}

const struct lock_function *runtime_function_named(const char *name)
{
	const struct lock_function *function;
	const char *inner;

	name = str_after(name, "__GI_") ?: name;
	name += strspn(name, "_");
	/* glibc's allocator has these names too. */
	inner = str_after(name, "libc_") ?: str_after(name, "int_");
	function = match(runtime_functions, inner ?: name);
	return inner && function && function->action != LOCK_ALLOCATOR ? NULL : function;
}

bool function_is_locking(const char *name)
{
	return match_clone(name);
}

bool function_releases(const char *name)
{
	const struct lock_function *function = match_clone(name);

	return function && (function->action == LOCK_RELEASE || function->flags & RELEASES ||
			    strstr(name, "unlock") || strstr(name, "release"));
}

static const struct lock_function *match_waiting(const char *name)
{
	const struct lock_function *function = name ? match_clone(name) : NULL;

	return function && function->type != NO_TYPE && function->action != LOCK_RELEASE ? function
											 : NULL;
}

bool function_sleeps_for(const char *name, enum wait_type *type, enum wait_mode *mode)
{
	const struct lock_function *function = match_waiting(name);

	if (!function || function->flags & SHARED_PATH ||
	    (wait_type_has(function->type, TRAIT_SPINS) && !(function->flags & ON_RTMUTEX)))
		return false;
	/* Such a spinlock is nothing but its rt_mutex. */
	*type = function->type == WAIT_SPINLOCK ? WAIT_RTMUTEX : function->type;
	*mode = function->mode;
	return true;
}

wait_mask wait_mask_of_function(const char *name)
{
	const struct lock_function *function = match_waiting(name);

	return function ? WAIT_BIT(function->type) : 0;
}

bool function_implements_lock(const char *name)
{
	const struct lock_function *function = match_clone(name);

	return function && !(function->flags & CALLS_LOCKS);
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
