#include "locks/kinds.h"

#include <string.h>

#include "symbols/elf/image.h"
#include "util/text.h"

struct named_kind {
	const char *name;
	enum lock_kind kind;
};

static const struct named_kind words[] = {
	{ "spinlock", LOCK_SPIN },	 { "rwlock", LOCK_RW },
	{ "mutex", LOCK_MUTEX },	 { "rwsem", LOCK_RWSEM },
	{ "rtmutex", LOCK_RTMUTEX },	 { "percpu-rwsem", LOCK_PERCPU_RWSEM },
	{ "semaphore", LOCK_SEMAPHORE },
};

/* In both tables, a final * stands for any ending. */
static const struct named_kind types[] = {
	{ "spinlock", LOCK_SPIN },
	{ "raw_spinlock", LOCK_SPIN },
	{ "qspinlock", LOCK_SPIN },
	{ "seqlock_t", LOCK_SPIN },
	{ "seqlock", LOCK_SPIN },
	{ "rwlock_t", LOCK_RW },
	{ "rwlock", LOCK_RW },
	{ "qrwlock", LOCK_RW },
	{ "mutex", LOCK_MUTEX }, /* also C++'s */
	{ "ww_mutex", LOCK_MUTEX },
	{ "rw_semaphore", LOCK_RWSEM },
	{ "rt_mutex", LOCK_RTMUTEX },
	{ "rt_mutex_base", LOCK_RTMUTEX },
	{ "rwbase_rt", LOCK_RTMUTEX },
	{ "percpu_rw_semaphore", LOCK_PERCPU_RWSEM },
	{ "semaphore", LOCK_SEMAPHORE },
	{ "pthread_mutex_t", LOCK_USER },
	{ "pthread_rwlock_t", LOCK_USER },
	{ "mtx_t", LOCK_USER },
	{ "recursive_mutex", LOCK_USER },
	{ "timed_mutex", LOCK_USER },
	{ "recursive_timed_mutex", LOCK_USER },
	{ "shared_mutex", LOCK_USER },
	{ "shared_timed_mutex", LOCK_USER },
	{ "Mutex", LOCK_USER },
	{ "Mutex<*", LOCK_USER },
	{ "RwLock", LOCK_USER },
	{ "RwLock<*", LOCK_USER },
};

static const struct named_kind functions[] = {
	{ "_raw_spin_lock*", LOCK_SPIN },
	{ "_raw_spin_trylock*", LOCK_SPIN },
	{ "do_raw_spin_lock", LOCK_SPIN },
	{ "queued_spin_lock_slowpath", LOCK_SPIN },
	{ "native_queued_spin_lock_slowpath", LOCK_SPIN },
	{ "__pv_queued_spin_lock_slowpath", LOCK_SPIN },
	{ "rt_spin_lock*", LOCK_SPIN },
	{ "rt_spin_trylock*", LOCK_SPIN },
	{ "_raw_read_lock*", LOCK_RW },
	{ "_raw_write_lock*", LOCK_RW },
	{ "_raw_read_trylock", LOCK_RW },
	{ "_raw_write_trylock", LOCK_RW },
	{ "queued_read_lock_slowpath", LOCK_RW },
	{ "queued_write_lock_slowpath", LOCK_RW },
	{ "rt_read_lock", LOCK_RW },
	{ "rt_write_lock*", LOCK_RW },
	{ "mutex_lock*", LOCK_MUTEX },
	{ "_mutex_lock*", LOCK_MUTEX },
	{ "__mutex_lock*", LOCK_MUTEX },
	{ "mutex_trylock", LOCK_MUTEX },
	{ "ww_mutex_lock*", LOCK_MUTEX },
	{ "__ww_mutex_lock*", LOCK_MUTEX },
	{ "down_read*", LOCK_RWSEM },
	{ "down_write*", LOCK_RWSEM },
	{ "__down_read*", LOCK_RWSEM },
	{ "__down_write*", LOCK_RWSEM },
	{ "rwsem_down_read_slowpath", LOCK_RWSEM },
	{ "rwsem_down_write_slowpath", LOCK_RWSEM },
	{ "rt_mutex_lock*", LOCK_RTMUTEX },
	{ "rt_mutex_slowlock*", LOCK_RTMUTEX },
	{ "__rt_mutex_slowlock*", LOCK_RTMUTEX },
	{ "rtlock_slowlock*", LOCK_RTMUTEX },
	{ "rwbase_write_lock", LOCK_RTMUTEX },
	{ "__rwbase_read_lock", LOCK_RTMUTEX },
	{ "percpu_down_write", LOCK_PERCPU_RWSEM },
	{ "__percpu_down_read", LOCK_PERCPU_RWSEM },
	{ "percpu_rwsem_wait", LOCK_PERCPU_RWSEM },
	{ "down", LOCK_SEMAPHORE },
	{ "down_interruptible", LOCK_SEMAPHORE },
	{ "down_killable", LOCK_SEMAPHORE },
	{ "down_timeout", LOCK_SEMAPHORE },
	{ "down_trylock", LOCK_SEMAPHORE },
	{ "__down*", LOCK_SEMAPHORE },
	{ "___down_common", LOCK_SEMAPHORE },
};

static enum lock_kind look_up(const struct named_kind *table, size_t count, const char *name,
			      size_t length)
{
	for (size_t i = 0; i < count; i++) {
		const char *pattern = table[i].name;
		size_t same = 0;

		while (same < length && pattern[same] == name[same])
			same++;
		if (pattern[same] == '*' || (!pattern[same] && same == length))
			return table[i].kind;
	}
	return LOCK_NONE;
}

enum lock_kind lock_kind_from_word(const char *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (str_equal(words[i].name, word))
			return words[i].kind;
	return LOCK_ANY;
}

const char *lock_kind_word(enum lock_kind kind)
{
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (words[i].kind == kind)
			return words[i].name;
	return NULL;
}

enum lock_kind lock_kind_of_type(struct type type)
{
	enum type_kind shape = type_kind(type_strip(type));

	if (shape != TYPE_STRUCT && shape != TYPE_UNION)
		return LOCK_NONE;
	for (int depth = 0; depth < 16; depth++, type = type_target(type)) {
		const char *name = type_name(type);
		enum lock_kind kind = LOCK_NONE;

		if (name)
			kind = look_up(types, ARRAY_SIZE(types), name, strlen(name));
		if (kind || type_kind(type) == shape)
			return kind;
	}
	return LOCK_NONE;
}

enum lock_kind lock_kind_of_function(const char *name)
{
	if (!name)
		return LOCK_NONE;
	return look_up(functions, ARRAY_SIZE(functions), name, symbol_base_length(name));
}
