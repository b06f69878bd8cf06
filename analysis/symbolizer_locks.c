/* From a lock sample to the namer's evidence, less whatever a change of modules puts in doubt. */
#include <inttypes.h>
#include <string.h>

#include "analysis/symbolizer_private.h"

static const char *const known_structs[KNOWN_COUNT] = {
	[KNOWN_TASK] = "task_struct",
	[KNOWN_MM] = "mm_struct",
	[KNOWN_SIGHAND] = "sighand_struct",
	[KNOWN_SIGNAL] = "signal_struct",
	[KNOWN_FILES] = "files_struct",
	[KNOWN_FS] = "fs_struct",
	[KNOWN_NODE] = "pglist_data",
	[KNOWN_LRUVEC] = "lruvec",
	[KNOWN_PAGE] = "page",
};

static const char *const guarded_structs[] = {
	[GUARDS_INODE] = "inode",	[GUARDS_FILE] = "file",	   [GUARDS_DENTRY] = "dentry",
	[GUARDS_SUPER] = "super_block", [GUARDS_MM] = "mm_struct", [GUARDS_SOCK] = "sock",
};

static struct lock_namer *namer_of(struct symbolizer *symbolizer)
{
	return symbolizer->namer = symbolizer->namer ?: lock_namer_new(symbolizer->now.kernel);
}

void symbolizer_prepare(struct symbolizer *symbolizer, const struct btf *types)
{
	lock_namer_prepare(namer_of(symbolizer), types);
}

/* Whether what the namer would find at @address is not what was there in @epoch. */
static bool address_changed(struct symbolizer *symbolizer, uint64_t address, uint32_t epoch)
{
	const struct ksym *symbol;

	if (epoch == symbolizer->now.epoch)
		return false;
	symbol = kallsyms_at(kernel_kallsyms(symbolizer->now.kernel), (struct address){ address },
			     NULL);
	return symbol && !module_stayed(symbolizer, symbol->module, epoch, symbolizer->now.epoch);
}

/* @stack has room for STACK_DEPTH frames. */
static struct lock_evidence gather_evidence(struct symbolizer *symbolizer,
					    const struct lock_sample *lock, uint64_t *stack)
{
	const struct row_key *key = &lock->key;
	struct lock_evidence evidence = { .type = wait_type_name(key->type), .stack = stack };

	for (size_t i = 0; i < lock->stack.count && i < STACK_DEPTH; i++) {
		uint64_t frame = lock->stack.frames[i];

		/* Our own programs lead the stack, and may lie beside any module. */
		if (address_changed(symbolizer, frame, lock->stack.epoch) &&
		    !symbolizer_program_at(symbolizer, frame))
			break;
		stack[evidence.depth++] = frame;
	}
	if (key->class != CLASS_ANY && !address_changed(symbolizer, lock->address, key->epoch))
		evidence.address.value = lock->address;
	if (key->class == CLASS_KNOWN && key->origin < KNOWN_COUNT) {
		evidence.known = known_structs[key->origin];
		evidence.offset = key->where;
	} else if (key->class == CLASS_SLAB) {
		evidence.cache =
			lock->cache ? symbolizer_text(symbolizer, lock->cache->name) : NULL;
		evidence.object_size = lock->cache ? lock->cache->object_size : 0;
		evidence.offset = key->where;
	}
	return evidence;
}

void symbolizer_analyse_lock(struct symbolizer *symbolizer, const struct lock_sample *lock)
{
	uint64_t stack[STACK_DEPTH];
	struct lock_evidence evidence = gather_evidence(symbolizer, lock, stack);

	if (!symbolizer->hurried)
		lock_namer_analyse(namer_of(symbolizer), &evidence);
}

/* Of a module that has left, only the symbols remain: they name a lock that starts a variable. */
static struct lock_name name_by_address(struct symbolizer *symbolizer,
					const struct lock_sample *lock)
{
	const struct ksym *symbol = symbolizer_symbol_in(symbolizer, symbolizer->first,
							 lock->address, lock->key.epoch, NULL);
	_free_ char *hex = xasprintf("%#" PRIx64, lock->address);

	if (lock->key.class == CLASS_ANY)
		return (struct lock_name){ "(many addresses)", .named_by = "address" };
	if (symbol && symbol->module && symbol->address.value == lock->address &&
	    !module_stayed(symbolizer, symbol->module, lock->key.epoch, symbolizer->now.epoch))
		return (struct lock_name){ symbol->name, "symbol", .object = symbol->module };
	return (struct lock_name){ symbolizer_text(symbolizer, hex), .named_by = "address" };
}

static struct lock_name name_in_a_hurry(struct symbolizer *symbolizer,
					const struct lock_sample *lock,
					const struct lock_evidence *evidence)
{
	const struct ksym *symbol = symbolizer_symbol_in(symbolizer, symbolizer->now, lock->address,
							 lock->key.epoch, NULL);
	const char *around = evidence->known ?: evidence->cache;
	_free_ char *name =
		around ? xasprintf("%s+%#" PRIx64, around, (uint64_t)evidence->offset) : NULL;

	if (name)
		return (struct lock_name){ symbolizer_text(symbolizer, name), .named_by = "hint" };
	if (symbol && lock->key.class == CLASS_ADDRESS && symbol->address.value == lock->address)
		return (struct lock_name){ symbol->name, "symbol", .object = symbol->module };
	return (struct lock_name){ .named_by = "address" };
}

/* Where the code says too little, the programs may have known the struct by its pointers. */
static struct lock_name name_fully(struct symbolizer *symbolizer, const struct lock_sample *lock,
				   struct lock_evidence evidence)
{
	struct lock_name name = lock_namer_name(namer_of(symbolizer), &evidence), by_guard;
	size_t kind = guard_kind(lock->guard);

	if (!str_equal(name.named_by, "hint") || lock->guard <= 0 ||
	    kind >= ARRAY_SIZE(guarded_structs) || !guarded_structs[kind])
		return name;
	evidence.known = guarded_structs[kind];
	evidence.offset = guard_offset(lock->guard);
	by_guard = lock_namer_name(namer_of(symbolizer), &evidence);
	return str_equal(by_guard.named_by, "known") ? by_guard : name;
}

/*
 * An array of percpu-rwsems is the levels of one lock, as in a superblock. Its writer takes them
 * all, and must not blur the index of the one that the readers wait at.
 */
static const char *without_level(struct symbolizer *symbolizer, const struct row_key *key,
				 const char *name)
{
	const char *index = name && str_ends(name, "]") ? strrchr(name, '[') : NULL;
	_free_ char *whole = NULL;

	if (!index || key->type != WAIT_PERCPU_RWSEM || key->mode != WAIT_WRITE)
		return symbolizer_text(symbolizer, name);
	whole = xstrndup(name, index - name);
	return symbolizer_text(symbolizer, whole);
}

struct lock_name symbolizer_name_lock(struct symbolizer *symbolizer, const struct lock_sample *lock)
{
	uint64_t stack[STACK_DEPTH];
	struct lock_evidence evidence = gather_evidence(symbolizer, lock, stack);
	struct lock_name name = symbolizer->hurried ? name_in_a_hurry(symbolizer, lock, &evidence)
						    : name_fully(symbolizer, lock, evidence);

	/* A module's per-CPU variables lie outside its memory, so only the name can tell. */
	if (str_equal(name.named_by, "address") ||
	    !module_stayed(symbolizer, name.object, lock->key.epoch, symbolizer->now.epoch))
		name = name_by_address(symbolizer, lock);
	return (struct lock_name){ without_level(symbolizer, &lock->key, name.name),
				   symbolizer_text(symbolizer, name.named_by),
				   symbolizer_text(symbolizer, name.object),
				   symbolizer_text(symbolizer, name.outer_type) };
}
