/*
 * Names a lock as the source does, from what was seen of it during a wait. docs/naming.md
 * describes the ladder. A wrong name is worse than none, so two answers give the hint.
 */
#pragma once

#include "symbols/kernel/kernel.h"

/* What was seen of one lock. All but @type may be missing. */
struct lock_evidence {
	struct address address; /* of any one instance */
	const char *type;	/* as a recording has it: "spinlock", "mutex", "rwsem", ... */
	const char *known; /* the struct that held it, if reached from the task, a node or a page */
	const char *cache; /* the slab cache that held it during the wait */
	uint32_t object_size; /* that cache's object_size */
	uint32_t offset;      /* of the lock in that struct, or in its object */
	/* The waiter's whole stack, innermost first. Tracing and locking frames stay in. */
	const uint64_t *stack;
	size_t depth;
};

/* The strings live as long as the namer. */
struct lock_name {
	const char *name;     /* never NULL */
	const char *named_by; /* symbol, known, slab, site, hint or address */
	const char *object;   /* the module whose variable it is, or NULL */
	/*
	 * Set when the wait was for the wait_lock inside a sleeping lock, as in an unlock's slow
	 * path: the type of that lock, which is the one that @name names.
	 */
	const char *outer_type;
};

struct lock_namer;

/* Reads nothing yet. @kernel must outlive the namer, and may be NULL for the offline functions. */
struct lock_namer *lock_namer_new(struct kernel *kernel);
void lock_namer_free(struct lock_namer *namer);
/* Indexes the kernel's @types ahead of need. It does not touch the kernel object. */
void lock_namer_prepare(struct lock_namer *namer, const struct btf *types);
DEFINE_CLEANUP(struct lock_namer *, lock_namer_free)

/*
 * Learns what @evidence proves about its variable or cache. Study every wait before naming any,
 * and a stack that tells little gets the name that a better one gave to the same lock.
 */
void lock_namer_analyse(struct lock_namer *namer, const struct lock_evidence *evidence);
/* Answers are remembered, so asking again is cheap. */
struct lock_name lock_namer_name(struct lock_namer *namer, const struct lock_evidence *evidence);

/* A call or tail jump instruction in an image. */
struct lock_call {
	struct image *image;
	struct site site;
};

/*
 * Offline: the name of the lock that @call passes as its first argument ("inode.i_rwsem",
 * "nf_conntrack_locks[*]"), or NULL. The image must outlive the namer.
 */
const char *lock_namer_name_call(struct lock_namer *namer, struct lock_call call);

/*
 * Likewise for a program's stack, innermost first: @returns[0] follows the call of the locking
 * function, and the further frames are used when the lock came in as a parameter.
 */
const char *lock_namer_name_returns(struct lock_namer *namer, const struct lock_call *returns,
				    size_t count);

/* The lock at @site in a global variable, to the member: "cache.shards[3].lock". NULL without
 * DWARF. */
const char *lock_namer_name_global(struct lock_namer *namer, struct image *image, struct site site);
