/* The runtimes whose waits --user declares by itself, as --wait would. */
#pragma once

#include "locks/types.h"
#include "symbols/elf/elf_file.h"

struct runtime {
	const char *name;
	const char *section, *mark; /* its file has this text in this section */
	bool may_lack_waits;	    /* the linker drops the locking code that is not used */
	const char *requirement;    /* what a file must have or be, for the note if it is not */
};

/* What the number that a wait passes as its mode means. */
struct runtime_mode {
	const char *name;
	enum wait_mode mode;
};

struct runtime_wait {
	const struct runtime *runtime;
	/*
	 * As --wait takes it. A mode and an object may follow the KEY, and a further END the first.
	 * If the type's waits are in a process, the KEY is an address there.
	 */
	const char *spec;
	enum wait_type type;
	const char *release;   /* a SPEC that the holder passes when it wakes a waiter; or NULL */
	const char *key_names; /* the program's own array of a name for each KEY; or NULL */
	const struct runtime_mode *modes;
	size_t mode_count;
	const char *object;   /* what the object is the number of; or NULL */
	uint32_t object_keys; /* the KEYs below this have one */
};

/* A function between a program's call for a lock and the probe. */
struct runtime_function {
	const char *glob;
	uint32_t offset; /* in the lock, of the address that it waits on itself */
	enum wait_mode mode;
};

extern const struct runtime_wait runtime_waits[];
extern const size_t runtime_wait_count;

/* NULL for most files. It reads no symbols. */
const struct runtime *runtime_of_file(struct elf_file *file);
/* NULL for any other function. */
const struct runtime_function *runtime_locking_function(const char *name);
