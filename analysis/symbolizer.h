/*
 * Says what the kernel addresses in a row meant when they were taken. Modules may have come and
 * gone since, and their memory been used again; an address that is in doubt gets no name.
 */
#pragma once

#include "bpf/attach.h"
#include "bpf/snapshot.h"
#include "locks/naming/naming.h"
#include "locks/wrappers.h"
#include "recording/recording.h"

struct symbolizer;

struct frame_list {
	ARRAY_OF(struct rec_frame);
};

/* All that the analysis asks of the kernel that a snapshot was taken from. */
struct kernel_reader {
	const char *root; /* of proc/ and sys/; "" for this machine's */
	bool (*read)(void *data, uint64_t address, void *into, size_t size);
	void (*list_programs)(struct program_code_list *programs);
	void *data;
};

/* The function that holds an address. The strings live as long as the symbolizer. */
struct code_symbol {
	const char *name;   /* NULL if it is not known */
	const char *module; /* NULL for vmlinux */
	uint64_t start, size;
	bool current; /* the code is still there, so its bytes and debug data may be read */
};

/* @paths must outlive it. */
struct symbolizer *symbolizer_new(struct kernel_reader reader, const struct search_paths *paths);
void symbolizer_free(struct symbolizer *symbolizer);
/* Does now what naming the first lock would. It may run while the kernel's symbols are read. */
void symbolizer_prepare(struct symbolizer *symbolizer, const struct btf *types);
/* Call it once the programs that watch modules are attached. */
void symbolizer_start(struct symbolizer *symbolizer, const struct module_log *modules);
/* Catches up with the modules. Returns whether they had changed. */
bool symbolizer_follow_modules(struct symbolizer *symbolizer, const struct module_log *modules);
/* Whether a module was loaded or unloaded since symbolizer_start(). */
bool symbolizer_saw_modules_change(const struct symbolizer *symbolizer);
/* Drops all that it has learnt and every string that it has given out. If @epoch, read after the
 * kernel's symbols, is still theirs, it starts anew from those modules. */
void symbolizer_forget(struct symbolizer *symbolizer, uint32_t epoch);
/* In a hurry it opens no file and waits for none: it knows only kallsyms and the rows' own
 * evidence. */
void symbolizer_hurry(struct symbolizer *symbolizer, bool hurry);
bool symbolizer_is_hurried(const struct symbolizer *symbolizer);

struct kernel *symbolizer_kernel(const struct symbolizer *symbolizer);
/* Reads up to READ_KERNEL_SIZE bytes of the kernel's memory. */
bool symbolizer_read(const struct symbolizer *symbolizer, uint64_t address, void *into,
		     size_t size);
/* A copy that lives as long as the symbolizer. NULL stays NULL. */
const char *symbolizer_text(struct symbolizer *symbolizer, const char *text);

struct code_symbol symbolizer_code(struct symbolizer *symbolizer, uint64_t address, uint32_t epoch);
/* Whether describing these needs only vmlinux. @lock may be 0. */
bool symbolizer_needs_only_vmlinux(struct symbolizer *symbolizer, struct raw_stack stack,
				   uint64_t lock);
/* Whether it is in the text that the linker sets apart for locking and scheduling. */
bool symbolizer_in_locking_text(const struct symbolizer *symbolizer, uint64_t address);
/* The source position of current code, then that of each call it is inlined through. */
const struct frame_list *symbolizer_lines(struct symbolizer *symbolizer, uint64_t address);
/* As wrapping_at(), for a call in current code. */
struct wrapping symbolizer_wrapping(struct symbolizer *symbolizer, uint64_t address, bool releases);

/* One lock sample of a kernel lock. */
struct lock_sample {
	struct row_key key;
	uint64_t address;
	struct raw_stack stack;
	const struct cache *cache; /* for CLASS_SLAB, if it is known */
	int guard;		   /* likewise */
};

/* As lock_namer_analyse() and lock_namer_name(). The strings live as long as the symbolizer. */
void symbolizer_analyse_lock(struct symbolizer *symbolizer, const struct lock_sample *lock);
struct lock_name symbolizer_name_lock(struct symbolizer *symbolizer,
				      const struct lock_sample *lock);
