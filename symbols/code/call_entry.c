#include "symbols/code/call_entry.h"

#include "symbols/code/function.h"
#include "symbols/code/insn.h"
#include "symbols/code/unwind.h"
#include "symbols/elf/image_private.h"

/* What may be a jump out of a function. */
struct outward_jump {
	uint64_t to;
	struct site from;
};

struct outward_jumps {
	ARRAY_OF(struct outward_jump); /* by target */
	bool read;
};

static void forget_jumps(void *jumps)
{
	array_free(jumps);
}

static void note_jumps(struct image *image, const struct section *section,
		       struct outward_jumps *jumps)
{
	const struct arch_code *code = image_arch(image)->code;

	for (struct raw_branch jump = {}; code->next_branch(section_code(section), &jump);) {
		struct site from = { section, jump.offset }, to;
		const struct symbol *source;

		if (jump.flow == FLOW_CALL ||
		    !image_site_at(image, (struct link_address){ jump.target }, &to) ||
		    !to.section->executable)
			continue;
		source = image_symbol_at(image, from);
		if (!source || !symbol_covers(source, to))
			array_push(jumps, (struct outward_jump){ jump.target, from });
	}
}

static int compare_jumps(const void *a, const void *b)
{
	return compare_numbers(((const struct outward_jump *)a)->to,
			       ((const struct outward_jump *)b)->to);
}

static bool is_real_jump(struct image *image, struct site from, struct site to)
{
	_cleanup_(function_freep) struct function *function = NULL;
	const struct symbol *symbol = image_symbol_at(image, from);
	struct symbol nameless = { .name = "" };
	const struct insn *insn;

	if (!symbol && !function_start(image, from, &nameless.site))
		return false;
	nameless.size = from.offset - nameless.site.offset + 1;
	if (error_ignore(function_read(image, symbol ?: &nameless, &function)))
		return false;
	insn = function_insn_around(function, from);
	return insn && insn_is_jump(insn) && site_equal(insn->target, to);
}

/* Hand-written unwind data often calls a fragment an entry, as .cfi_startproc does by itself. */
static bool find_jump_from_frame(struct image *image, struct site site, struct site *from)
{
	struct outward_jumps *jumps = image_state(image, sizeof(*jumps), forget_jumps);
	const struct outward_jump key = { .to = site_link(site).value };
	size_t at;

	if (!jumps->read) {
		array_for_each(section, &image->sections)
			note_jumps(image, section, jumps);
		array_sort(jumps, compare_jumps);
		jumps->read = true;
	}
	at = array_upper_bound(&key, jumps->items, jumps->count, sizeof(key), compare_jumps);
	while (at-- && jumps->items[at].to == key.to) {
		*from = jumps->items[at].from;
		if (frame_state_at(image, *from) == FRAME_OPEN && is_real_jump(image, *from, site))
			return true;
	}
	return false;
}

static bool is_run_into_from_frame(struct image *image, struct site site)
{
	_cleanup_(function_freep) struct function *function = NULL;
	struct site last = site_add(site, -1);
	const struct symbol *before = site.offset ? image_symbol_at(image, last) : NULL;
	const struct insn *insn;

	if (!before || frame_state_at(image, last) != FRAME_OPEN ||
	    error_ignore(function_read(image, before, &function)))
		return false;
	insn = function_insn_around(function, last);
	/* A pop may have emptied the frame, and a nop only pads a call that does not return. */
	return insn && (insn->flow == FLOW_NEXT || insn->flow == FLOW_BRANCH) &&
	       insn->effect != EFFECT_NONE && insn->effect != EFFECT_POP;
}

struct error *call_entry_check(struct image *image, const struct symbol *symbol)
{
	enum frame_state state = frame_state_at(image, symbol->site);
	struct site from;

	if (state == FRAME_OPEN)
		return error_failed("%s is not called: its unwind data shows no return address on "
				    "top of the stack",
				    symbol->name);
	if (image->kind != IMAGE_PROGRAM)
		return NULL;
	if (state == FRAME_UNKNOWN)
		return error_hint(
			error_failed("no unwind data shows that %s is called, and if it "
				     "is not, a return probe corrupts the stack",
				     symbol->name),
			"install the debug file, or probe a return instruction with +OFFSET");
	if (find_jump_from_frame(image, symbol->site, &from) ||
	    is_run_into_from_frame(image, symbol->site))
		return error_failed("%s is reached from inside another function's frame, so a "
				    "return probe would corrupt the stack",
				    symbol->name);
	return NULL;
}

/* Marks the blocks that lead back to the entry. */
static void mark_loop(const struct function *function, bool *in_loop)
{
	_array_ struct block_indexes pending = {};

	array_push(&pending, function->entry);
	while (pending.count) {
		const struct basic_block *block =
			&function->blocks.items[pending.items[--pending.count]];

		array_for_each(before, &block->predecessors) {
			if (!in_loop[*before])
				array_push(&pending, *before);
			in_loop[*before] = true;
		}
	}
}

void call_entry_loop_exits(struct image *image, const struct symbol *symbol,
			   struct site_list *exits)
{
	_cleanup_(function_freep) struct function *function = NULL;
	_free_ bool *in_loop = NULL;
	bool sure;

	if (error_ignore(function_read(image, symbol, &function)))
		return;
	in_loop = xcalloc(function->blocks.count, sizeof(*in_loop));
	mark_loop(function, in_loop);
	sure = function->complete;
	array_for_each(block, &function->blocks) {
		struct site start = block_first(function, block)->site;
		size_t from_loop = 0;

		array_for_each(before, &block->predecessors)
			from_loop += in_loop[*before];
		if (in_loop[block - function->blocks.items]) {
			sure &= !block->exits && !block->guessed;
		} else if (from_loop) {
			sure &= from_loop == block->predecessors.count &&
				symbol_covers(symbol, start);
			array_push(exits, start);
		}
	}
	if (!sure)
		exits->count = 0;
}

bool symbol_only_jumps(struct image *image, const struct symbol *symbol, struct site *target)
{
	struct insn insn;

	for (struct site at = symbol->site;
	     symbol_covers(symbol, at) && insn_read(image, at, &insn); at = insn_end(&insn)) {
		if (insn.flow == FLOW_JUMP) {
			*target = insn.target;
			return !insn.indirect && target->section && !symbol_covers(symbol, *target);
		}
		if (insn.effect != EFFECT_NONE && !insn_only_moves_frame(&insn) &&
		    !insn_calls_ftrace(image, symbol, &insn))
			return false;
	}
	return false;
}
