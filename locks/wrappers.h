/*
 * Functions that only acquire or release a lock for their caller, such as rtnl_lock(). One is known
 * by what it does: the hold goes on outside it, and it does no work while the lock is held.
 */
#pragma once

#include "symbols/elf/image.h"

/* What lies around one call that acquires or releases a lock. */
struct wrapping {
	size_t inlined; /* how many of the inlined functions there are wrappers, from the innermost
			 */
	bool whole;	/* the compiled function is one too */
	bool works;	/* but it also does work, at a time when the lock is not held */
};

/* @site is within the call or jump, which may lead to another wrapper. */
struct wrapping wrapping_at(struct image *image, struct site site, bool releases);
