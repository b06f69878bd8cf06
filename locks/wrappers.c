#include "locks/wrappers.h"

#include "locks/frame_roles.h"
#include "symbols/code/function.h"
#include "symbols/dwarf/debuginfo.h"
#include "util/text.h"

/* More instructions than this, with the lock held, are work in themselves. */
#define HELD_INSTRUCTIONS_MAX 128

enum deed {
	DEED_NONE,
	DEED_ACQUIRE,
	DEED_RELEASE,
	DEED_WORK,
};

/* From the call through the part of the hold that is in the function: on, or for a release back. */
struct walk {
	const struct function *function;
	const struct insn *call;
	bool releases;
	Dwarf_Die *copy; /* the inlined function that is judged; NULL for the compiled one */
};

struct step {
	const struct insn *insn;
	bool dropped; /* the lock was let go again, as it is before a second try */
};

struct steps {
	ARRAY_OF(struct step);
};

static bool leaves_function(const struct function *function, const struct insn *insn)
{
	return insn->flow == FLOW_CALL || (insn_is_jump(insn) && function_exits_at(function, insn));
}

static enum deed deed_of(const struct walk *walk, const struct insn *insn)
{
	const char *callee = insn->target_name;

	/* This is all there is to an unlock that was compiled inline. */
	if (insn_clears_byte(insn) && !insn->memory.by_stack_pointer)
		return DEED_RELEASE;
	if (!leaves_function(walk->function, insn) || insn->idiom == IDIOM_CONSTANT_CALL)
		return DEED_NONE;
	if (!callee || insn->indirect)
		return DEED_WORK;
	if (str_equal(callee, walk->call->target_name))
		return walk->releases ? DEED_RELEASE : DEED_ACQUIRE;
	if (function_is_locking(callee))
		return function_releases(callee) ? DEED_RELEASE : DEED_ACQUIRE;
	return function_is_bookkeeping(callee) ? DEED_NONE : DEED_WORK;
}

/* Adds what runs next, or for a release just before. Returns whether the function can end there. */
static bool add_neighbours(const struct walk *walk, struct step step, struct steps *steps)
{
	const struct function *function = walk->function;
	const struct basic_block *block = function_block_of(function, step.insn);
	const struct basic_block *blocks = function->blocks.items;

	if (step.insn != (walk->releases ? block_first : block_last)(function, block)) {
		array_push(steps,
			   (struct step){ step.insn + (walk->releases ? -1 : 1), step.dropped });
		return false;
	}
	array_for_each(index, walk->releases ? &block->predecessors : &block->successors) {
		step.insn = (walk->releases ? block_last : block_first)(function, &blocks[*index]);
		array_push(steps, step);
	}
	return walk->releases ? block == &blocks[function->entry] : block->exits;
}

static bool only_wraps(const struct walk *walk)
{
	_free_ uint8_t *seen = xcalloc(walk->function->insns.count, sizeof(*seen));
	_array_ struct steps steps = {};
	bool escapes = add_neighbours(walk, (struct step){ walk->call, false }, &steps);
	bool drops = false, retries = false;

	for (size_t held = 0; steps.count;) {
		struct step step = steps.items[--steps.count];
		uint8_t *mark = &seen[step.insn - walk->function->insns.items];
		bool inside = !walk->copy || dwarf_haspc(walk->copy, insn_address(step.insn)) > 0;
		enum deed deed = deed_of(walk, step.insn);

		if (*mark & 1 << step.dropped)
			continue;
		*mark |= 1 << step.dropped;
		if (!inside && deed != DEED_NONE) {
			escapes |= !step.dropped;
			continue;
		}
		if (!step.dropped &&
		    (deed == DEED_WORK || (held += inside) > HELD_INSTRUCTIONS_MAX ||
		     (walk->releases && deed == DEED_ACQUIRE)))
			return false;
		retries |= step.dropped && deed == DEED_ACQUIRE;
		if (step.dropped && deed == DEED_ACQUIRE)
			continue;
		step.dropped |= !walk->releases && deed == DEED_RELEASE;
		drops |= step.dropped;
		escapes |= add_neighbours(walk, step, &steps) && !step.dropped;
	}
	/* A lock that is taken and released under the same condition seems to escape as well. */
	return escapes && (!drops || retries);
}

static size_t count_inlined(struct image *image, struct walk walk)
{
	struct debuginfo *info = image_debuginfo(image);
	_array_ struct die_list scopes = {};
	size_t count = 0;

	if (info)
		debuginfo_scopes_at(info, walk.call->site, &scopes);
	/* What a wrapper has inlined around the call is one too. */
	for (size_t i = 1; i < scopes.count; i++) {
		walk.copy = &scopes.items[i];
		count += die_is_function(walk.copy) && (count || only_wraps(&walk));
	}
	return count;
}

struct wrapping wrapping_at(struct image *image, struct site site, bool releases)
{
	const struct symbol *symbol = image_symbol_at(image, site);
	_cleanup_(function_freep) struct function *function = NULL;
	struct walk walk = { .releases = releases };
	struct wrapping wrapping;

	if (!symbol || error_ignore(function_read(image, symbol, &function)) || !function->complete)
		return (struct wrapping){};
	walk.function = function;
	walk.call = function_insn_around(function, site);
	if (!walk.call || !leaves_function(function, walk.call))
		return (struct wrapping){};
	wrapping = (struct wrapping){ count_inlined(image, walk), .whole = only_wraps(&walk) };
	wrapping.works = wrapping.whole &&
			 array_any(insn, &function->insns, deed_of(&walk, insn) == DEED_WORK);
	return wrapping;
}
