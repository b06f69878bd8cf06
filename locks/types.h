/* The one table of wait types. The BPF programs include it too, so it includes nothing of ours. */
#pragma once

#include <stdbool.h>

enum wait_trait {
	TRAIT_KERNEL_LOCK = 1 << 0, /* the kernel's lock tracepoints report it */
	TRAIT_IN_PROCESS = 1 << 1,  /* its address is in a process */
	TRAIT_SPINS = 1 << 2,	    /* it never sleeps, so all of its wait is spinning */
	TRAIT_HOOKED = 1 << 3,	    /* in the kernel, and seen only by the hooks of locks/hooks.c */
	TRAIT_STANDBY = 1 << 4,	    /* a wait of days may be by design */
};

/*
 * A row has the type's id; its name, in recordings and for --type; its traits; and the structs
 * that such a lock is, as globs, or NULL. Nothing rests on the order, and no number outlives a run.
 */
#define WAIT_TYPES(ROW, arg)                                                                      \
	ROW(arg, SPINLOCK, "spinlock", TRAIT_KERNEL_LOCK | TRAIT_SPINS, "spinlock",               \
	    "raw_spinlock", "qspinlock", "seqlock_t", "seqlock")                                  \
	ROW(arg, RWLOCK, "rwlock", TRAIT_KERNEL_LOCK | TRAIT_SPINS, "rwlock_t", "rwlock",         \
	    "qrwlock")                                                                            \
	ROW(arg, MUTEX, "mutex", TRAIT_KERNEL_LOCK, "mutex" /* also C++'s */, "ww_mutex")         \
	ROW(arg, RWSEM, "rwsem", TRAIT_KERNEL_LOCK, "rw_semaphore")                               \
	ROW(arg, RTMUTEX, "rtmutex", TRAIT_KERNEL_LOCK, "rt_mutex", "rt_mutex_base", "rwbase_rt") \
	ROW(arg, PERCPU_RWSEM, "percpu-rwsem", TRAIT_KERNEL_LOCK, "percpu_rw_semaphore")          \
	ROW(arg, SEMAPHORE, "semaphore", TRAIT_KERNEL_LOCK, "semaphore")                          \
	ROW(arg, FOLIO, "folio", TRAIT_HOOKED, NULL)                                              \
	ROW(arg, BUFFER, "buffer", TRAIT_HOOKED, NULL)                                            \
	ROW(arg, BIT_LOCK, "bit-lock", TRAIT_HOOKED, NULL)                                        \
	ROW(arg, SOCKET, "socket", TRAIT_HOOKED, NULL)                                            \
	ROW(arg, JOURNAL, "journal", TRAIT_HOOKED, NULL)                                          \
	ROW(arg, FILE_LOCK, "file-lock", TRAIT_HOOKED | TRAIT_STANDBY, NULL)                      \
	ROW(arg, PTHREAD_MUTEX, "pthread-mutex", TRAIT_IN_PROCESS, "pthread_mutex_t", "mtx_t",    \
	    "recursive_mutex", "timed_mutex", "recursive_timed_mutex")                            \
	ROW(arg, PTHREAD_RWLOCK, "pthread-rwlock", TRAIT_IN_PROCESS, "pthread_rwlock_t",          \
	    "shared_mutex", "shared_timed_mutex")                                                 \
	ROW(arg, FUTEX, "futex", TRAIT_IN_PROCESS, "Mutex", "Mutex<*", "RwLock", "RwLock<*")      \
	ROW(arg, GO_MUTEX, "go-mutex", TRAIT_IN_PROCESS, "sync.Mutex", "sync.RWMutex")            \
	ROW(arg, MONITOR, "monitor", TRAIT_IN_PROCESS, NULL)                                      \
	ROW(arg, GIL, "gil", TRAIT_IN_PROCESS, NULL)                                              \
	ROW(arg, DECLARED, "declared", TRAIT_STANDBY, NULL)

#define WAIT_TYPE_ID(arg, id, ...) WAIT_##id,
#define WAIT_TYPE_BIT_IF(trait, id, name, traits, ...) | (!!((traits) & (trait)) << WAIT_##id)
#define WAIT_TYPE_WORD(separator, id, name, ...) separator name

enum wait_type {
	WAIT_TYPES(WAIT_TYPE_ID, ) WAIT_TYPE_COUNT
};

enum wait_mode {
	WAIT_EXCLUSIVE, /* the lock has no other mode */
	WAIT_READ,
	WAIT_WRITE,
	WAIT_MODE_COUNT,
};

/* A set of types. */
typedef unsigned int wait_mask;
_Static_assert(WAIT_TYPE_COUNT < 31, "a wait_mask has a bit for each type");

#define WAIT_BIT(type) (1U << (type))
#define WAIT_ALL_TYPES (WAIT_BIT(WAIT_TYPE_COUNT) - 1)
#define WAIT_TYPES_WITH(trait) ((wait_mask)(0 WAIT_TYPES(WAIT_TYPE_BIT_IF, trait)))
/* False for WAIT_TYPE_COUNT. With a constant @trait it is one shift, and reads no memory. */
#define wait_type_has(type, trait) ((WAIT_TYPES_WITH(trait) >> (type)) & 1)
/* A literal of all the names, each after a literal @separator; and the same without the first. */
#define WAIT_TYPE_WORDS(separator) WAIT_TYPES(WAIT_TYPE_WORD, separator)
#define WAIT_TYPE_NAMES(separator) (&(WAIT_TYPE_WORDS(separator))[sizeof(separator) - 1])

const char *wait_type_name(enum wait_type type);
/* WAIT_TYPE_COUNT for a name that this release does not know, and for NULL. */
enum wait_type wait_type_named(const char *name);
/* The type of lock that a struct or typedef of this name is, or WAIT_TYPE_COUNT. */
enum wait_type wait_type_of_struct(const char *name);

/* "read", "write" or NULL, and back. */
const char *wait_mode_name(enum wait_mode mode);
enum wait_mode wait_mode_named(const char *name);
