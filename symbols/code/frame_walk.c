#include "symbols/code/frame_walk.h"

#include "symbols/code/insn.h"
#include "util/map.h"

#define INSN_LIMIT 4096
#define NOT_SAVED (-1)

/* One way through the code. Distances are from the stack pointer at its start. */
struct way {
	struct site site;
	int64_t sp, saved_fp, saved_link;
	int64_t peak; /* the highest that @sp was before it last went down, or NOT_SAVED */
};

struct ways {
	ARRAY_OF(struct way);
};

/* If @insn takes @reg back from the stack, notes from where. */
static void note_restored(const struct arch *arch, const struct insn *insn, int reg, int64_t sp,
			  int64_t *saved)
{
	bool restores = insn->effect == EFFECT_POP ||
			(insn->effect == EFFECT_LOAD && insn->memory.by_stack_pointer &&
			 arch_has_link_register(arch));

	if (restores && (insn->reg == reg || insn->second == reg))
		*saved = sp + insn->memory.displacement + (insn->reg == reg ? 0 : insn->width);
}

/* False if it does to the stack pointer what cannot be followed. */
static bool move_stack(const struct arch *arch, const struct insn *insn, struct way *way)
{
	int64_t step = 0;

	if (insn->flow != FLOW_NEXT)
		return true;
	if (insn->effect == EFFECT_POP || insn->effect == EFFECT_PUSH ||
	    (insn->step && insn->memory.by_stack_pointer))
		step = insn->step;
	else if (insn->effect == EFFECT_ADD && insn->reg == arch->stack_pointer &&
		 insn->source == NO_REGISTER)
		step = insn->constant;
	else if (insn->writes >> arch->stack_pointer & 1)
		return false;
	/* What is popped from below the peak is what this way has pushed. */
	if (way->sp >= way->peak) {
		note_restored(arch, insn, arch->frame_pointer, way->sp, &way->saved_fp);
		note_restored(arch, insn, arch->return_address, way->sp, &way->saved_link);
	}
	if (step < 0 && way->sp > way->peak)
		way->peak = way->sp;
	way->sp += step;
	return true;
}

/* Follows @way until it returns, which gives true, or is lost. It adds the branches to @others. */
static bool follow(struct image *image, struct way *way, struct ways *others, struct map *seen)
{
	struct insn insn;

	while (seen->count < INSN_LIMIT && map_add(seen, &way->site, sizeof(way->site)) &&
	       insn_read(image, way->site, &insn) && insn.flow != FLOW_TRAP &&
	       move_stack(image_arch(image), &insn, way)) {
		if (insn.flow == FLOW_RETURN)
			return true;
		if (insn_is_jump(&insn) && !insn.indirect && insn.target.section)
			array_push(others, *way)->site = insn.target;
		if (insn.flow == FLOW_JUMP)
			break;
		way->site = insn_end(&insn);
	}
	return false;
}

/*
 * After a call that never returns, a way runs into the next function. That pops only what it has
 * pushed, so the true frame is the largest, and one that is empty after a push is in doubt.
 */
bool frame_layout_by_code(struct image *image, struct site next, struct frame_layout *layout)
{
	_cleanup_(map_free) struct map seen = {};
	_array_ struct ways ways = {};
	struct way best = { .sp = NOT_SAVED };

	array_push(&ways, (struct way){ next, 0, NOT_SAVED, NOT_SAVED, NOT_SAVED });
	for (size_t i = 0; i < ways.count; i++) {
		struct way way = ways.items[i];

		if (follow(image, &way, &ways, &seen) && way.sp > best.sp &&
		    (way.sp || way.peak == NOT_SAVED))
			best = way;
	}
	*layout = (struct frame_layout){ .size = best.sp + image_arch(image)->frame_at_entry,
					 .return_address = -image_arch(image)->frame_at_entry };
	if (best.site.section && best.saved_link != NOT_SAVED)
		layout->return_address = best.saved_link - layout->size;
	if (best.site.section && best.saved_fp != NOT_SAVED)
		layout->saved_frame_pointer = best.saved_fp - layout->size;
	return best.site.section;
}
