#include "analysis/hold_frames.h"

#include <string.h>

#include "symbols/code/function.h"
#include "symbols/kernel/kernel.h"

/* A row leaves out the columns that it has no use for. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/* A function that is larger does more than acquire or release a lock for its caller. */
#define WRAPPER_SIZE_MAX 768

static const struct lock_calls {
	const char *acquire[2], *release[2]; /* globs */
	const char *under[2];		     /* functions that are only called with it held */
} lock_calls[WAIT_TYPE_COUNT] = {
	/* /proc/PID/smaps and its like take and release the mmap_lock in callbacks. */
	[WAIT_RWSEM] = { { "down_read*" }, { "up_read*" }, { "show_smap*", "show_numa_map" } },
	[WAIT_SEMAPHORE] = { { "down", "down_[ikt]*" }, { "up" } },
	[WAIT_FOLIO] = { { "__folio_lock*", "__lock_page*" }, { "folio_unlock", "unlock_page" } },
	[WAIT_BUFFER] = { { "__lock_buffer" }, { "unlock_buffer" } },
	[WAIT_SOCKET] = { { "*lock_sock*" }, { "release_sock" } },
};

enum step {
	STEP_NONE,
	STEP_ACQUIRES,
	STEP_RELEASES,
};

enum frame_role {
	ROLE_NONE = 1,
	ROLE_HOLDS,
	ROLE_MAY_HAVE_DROPPED, /* its caller's lock, as a page fault does before it sleeps */
};

struct walk {
	const struct function *function;
	const struct lock_calls *calls;
	bool *seen; /* for each instruction */
};

static enum step direct_step(const struct function *function, const struct insn *insn,
			     const struct lock_calls *calls)
{
	if (!insn->target_name || (insn->flow != FLOW_CALL && !function_exits_at(function, insn)))
		return STEP_NONE;
	for (size_t i = 0; i < ARRAY_SIZE(calls->release); i++) {
		if (calls->release[i] && glob_matches(calls->release[i], insn->target_name))
			return STEP_RELEASES;
		if (calls->acquire[i] && glob_matches(calls->acquire[i], insn->target_name))
			return STEP_ACQUIRES;
	}
	return STEP_NONE;
}

/* A small callee that may acquire is taken to, so that a doubt never shows a hold. */
static enum step step_at(const struct walk *walk, const struct insn *insn)
{
	enum step step = direct_step(walk->function, insn, walk->calls);
	const struct symbol *symbol;
	const struct function *callee;

	if (step || !insn->target.section ||
	    (insn->flow != FLOW_CALL && !function_exits_at(walk->function, insn)))
		return step;
	symbol = image_symbol_at(walk->function->image, insn->target);
	if (!symbol || symbol->size > WRAPPER_SIZE_MAX ||
	    error_ignore(function_decode(walk->function->image, symbol, &callee)))
		return STEP_NONE;
	array_for_each(inner, &callee->insns)
		if (step != STEP_ACQUIRES)
			step = direct_step(callee, inner, walk->calls) ?: step;
	return step;
}

static void add_successors(const struct function *function, uint32_t index,
			   struct block_indexes *next)
{
	const struct basic_block *block = block_list_find(&function->blocks, index);

	if (index + 1 < block->end) {
		array_push(next, index + 1);
		return;
	}
	array_for_each(successor, &block->successors)
		array_push(next, function->blocks.items[*successor].first);
}

/* Marks what the instructions in @next lead to before any acquire. Adds the releases among it. */
static void spread(const struct walk *walk, struct block_indexes *next,
		   struct block_indexes *releases)
{
	memset(walk->seen, 0, walk->function->insns.count * sizeof(*walk->seen));
	while (next->count) {
		uint32_t index = next->items[--next->count];
		enum step step;

		if (walk->seen[index])
			continue;
		walk->seen[index] = true;
		step = step_at(walk, &walk->function->insns.items[index]);
		if (step == STEP_RELEASES)
			array_push(releases, index);
		if (step != STEP_ACQUIRES)
			add_successors(walk->function, index, next);
	}
}

static enum frame_role role_at(const struct function *function, const struct insn *insn,
			       const struct lock_calls *calls)
{
	_free_ bool *seen = xcalloc(function->insns.count, sizeof(*seen));
	_array_ struct block_indexes next = {}, releases = {};
	struct walk walk = { function, calls, seen };
	uint32_t at = insn - function->insns.items;

	array_push(&next, function->blocks.items[function->entry].first);
	spread(&walk, &next, &releases);
	array_for_each(release, &releases)
		add_successors(function, *release, &next);
	spread(&walk, &next, &releases);
	if (seen[at])
		return ROLE_MAY_HAVE_DROPPED;
	if (direct_step(function, insn, calls))
		return ROLE_NONE;
	releases.count = 0;
	add_successors(function, at, &next);
	spread(&walk, &next, &releases);
	return releases.count ? ROLE_HOLDS : ROLE_NONE;
}

static enum frame_role role_of(struct symbolizer *symbolizer, uint64_t address,
			       const struct lock_calls *calls)
{
	const struct function *function;
	const struct symbol *symbol;
	const struct insn *insn;
	struct module *module;
	struct site site;

	if (!kernel_site_of(symbolizer_kernel(symbolizer), (struct address){ address }, &module,
			    &site))
		return ROLE_NONE;
	symbol = image_symbol_at(module_image(module), site);
	for (size_t i = 0; symbol && i < ARRAY_SIZE(calls->under) && calls->under[i]; i++)
		if (glob_matches(calls->under[i], symbol->name))
			return ROLE_HOLDS;
	if (!symbol || error_ignore(function_decode(module_image(module), symbol, &function)))
		return ROLE_NONE;
	insn = function_insn_around(function, site);
	return insn ? role_at(function, insn, calls) : ROLE_NONE;
}

bool stack_shows_hold(struct symbolizer *symbolizer, struct map *known, struct raw_stack stack,
		      enum wait_type type)
{
	bool dropped = false;

	if (!lock_calls[type].acquire[0] || symbolizer_is_hurried(symbolizer))
		return false;
	for (size_t i = 0; i < stack.count; i++) {
		uint64_t key[] = { stack.frames[i] - 1, stack.epoch, type };
		uintptr_t role = (uintptr_t)map_get(known, key, sizeof(key));

		if (!role) {
			role = symbolizer_code(symbolizer, key[0], stack.epoch).current
				       ? role_of(symbolizer, key[0], &lock_calls[type])
				       : ROLE_NONE;
			*map_slot(known, key, sizeof(key)) = (void *)role;
		}
		if (role == ROLE_HOLDS && !dropped)
			return true;
		if (role != ROLE_NONE)
			dropped = role == ROLE_MAY_HAVE_DROPPED;
	}
	return false;
}

bool stack_waits_for_log(struct symbolizer *symbolizer, struct raw_stack stack)
{
	for (size_t i = 0; i < stack.count; i++)
		if (str_starts(symbolizer_code(symbolizer, stack.frames[i] - 1, stack.epoch).name
				       ?: "",
			       "xlog_wait_on_iclog"))
			return true;
	return false;
}
