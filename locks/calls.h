/* The places in a compiled function that take and release locks, and how they belong together. */
#pragma once

#include "locks/functions.h"
#include "symbols/code/function.h"

#define LANDINGS_MAX 4

struct lock_use {
	struct site site;
	const struct symbol *function; /* for a .cold part, the one that it was split from */
	const struct lock_function *what;
	const char *callee; /* NULL for an unlock that was compiled inline */
	bool tail;	    /* a jump: the lock is had when @function returns */
	bool conditional;   /* a jump that may not be taken */

	/* The lock is at @base + @displacement; without @base, it is the variable at @variable. */
	const char *base;
	int64_t displacement;
	struct site variable;

	/* The rest is for a call that takes a lock. */

	/* The first instructions after it that can have a probe. Every way on passes one. */
	struct site landings[LANDINGS_MAX];
	size_t landing_count;
	ARRAY(struct site) releases; /* those in the function that it can reach */
	bool escapes;		     /* the function can return without passing any of them */
};

struct lock_use_list {
	ARRAY_OF(struct lock_use);
};

/* Reads each function of one image once. */
struct lock_finder;

struct lock_finder *lock_finder_new(struct image *image);
void lock_finder_free(struct lock_finder *finder);

/* What was found in one function. It lives as long as the finder. */
struct lock_findings {
	struct lock_use_list uses;
	struct symbol_list parts;
	bool complete; /* all of its code could be read */
};

const struct lock_findings *lock_finder_read(struct lock_finder *finder,
					     const struct symbol *symbol);
