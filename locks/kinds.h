/* What makes a type a lock, and a function one that takes a lock. */
#pragma once

#include "symbols/dwarf/type.h"

/* Bits, so that a question can allow several. */
enum lock_kind {
	LOCK_NONE = 0,
	LOCK_SPIN = 1 << 0,
	LOCK_RW = 1 << 1,
	LOCK_MUTEX = 1 << 2,
	LOCK_RWSEM = 1 << 3,
	LOCK_RTMUTEX = 1 << 4,
	LOCK_PERCPU_RWSEM = 1 << 5,
	LOCK_SEMAPHORE = 1 << 6,
	LOCK_USER = 1 << 7,
	LOCK_ANY = (1 << 8) - 1,
};

/* From a recording's word for it; LOCK_ANY if the word is unknown. */
enum lock_kind lock_kind_from_word(const char *word);
const char *lock_kind_word(enum lock_kind kind);
enum lock_kind lock_kind_of_type(struct type type);
/* The kind of lock that a kernel function, or a clone of it, takes as its first argument. */
enum lock_kind lock_kind_of_function(const char *name);
