#include "locks/calls.h"

#include <bpf/btf.h>

#include "symbols/code/insn.h"
#include "symbols/dwarf/type.h"
#include "symbols/elf/reloc.h"
#include "symbols/kernel/kernel.h"
#include "util/map.h"

/* How many locks of one type a way through a function is followed into. */
#define NESTING_MAX 8
/* How many instructions may lie between a call and its landing, or the test of its result. */
#define LOOK_AHEAD 8

struct lock_finder {
	struct image *image;
	struct map findings; /* by the function's link address */
	bool inline_unlocks;
	int64_t paravirt_unlock; /* its offset in pv_ops, or -1 */
};

/* Preemptible kernels keep every unlock out of line, and then this function exists. */
static bool has_inline_unlocks(struct image *image)
{
	static const char name[] = "_raw_spin_unlock";
	struct module *module = image_module(image);
	size_t count;
	const struct section *sections = image_sections(image, &count);

	/* Where a lock is also taken inline, no hold starts that such an unlock could end. */
	if (image_arch(image)->kernel.inlines_spinlocks)
		return false;
	if (module)
		return !kallsyms_unique(kernel_kallsyms(module_kernel(module)), NULL, name);
	for (size_t i = 0; i < count; i++) {
		size_t left = 0;
		const struct relocation *relocation =
			sections[i].executable ? image_relocations(image, &sections[i], &left)
					       : NULL;

		for (; left; left--, relocation++)
			if (str_equal(relocation->import, name))
				return false;
	}
	return !image_unique_symbol(image, name);
}

static int64_t find_paravirt_unlock(struct image *image)
{
	struct module *module = image_module(image);
	const struct btf *btf = module ? kernel_btf(module_kernel(module)) : image_btf(image);
	int id = btf ? btf__find_by_name_kind(btf, "paravirt_patch_template", BTF_KIND_STRUCT) : -1;
	struct member group, unlock;

	if (id <= 0 || !type_find_member(type_from_btf(btf, id), "lock", &group) ||
	    !type_find_member(group.type, "queued_spin_unlock", &unlock))
		return -1;
	return (int64_t)((group.bit_offset + unlock.bit_offset) / 8);
}

struct lock_finder *lock_finder_new(struct image *image)
{
	struct lock_finder *finder = xcalloc(1, sizeof(*finder));

	finder->image = image;
	finder->inline_unlocks = has_inline_unlocks(image);
	finder->paravirt_unlock = finder->inline_unlocks ? find_paravirt_unlock(image) : -1;
	return finder;
}

void lock_finder_free(struct lock_finder *finder)
{
	map_for_each(entry, &finder->findings) {
		struct lock_findings *findings = entry->value;

		array_for_each(use, &findings->uses)
			array_free(&use->releases);
		array_free(&findings->uses);
		array_free(&findings->parts);
	}
	map_free_values(&finder->findings);
	free(finder);
}

static bool is_inlined_from(struct image *image, struct site site, const char *pattern)
{
	struct debuginfo *info = image_debuginfo(image);
	_array_ struct source_frames frames = {};

	if (info)
		debuginfo_frames_at(info, site, &frames);
	return array_any(frame, &frames, frame->function && glob_matches(pattern, frame->function));
}

/* Sets the lock of @use to the memory operand, if that is a variable or at a register. */
static bool find_operand(struct image *image, const struct insn *insn, struct lock_use *use)
{
	const struct insn_memory *memory = &insn->memory;

	use->base = NULL;
	use->variable = insn->target;
	if (!memory->present || memory->index != NO_REGISTER)
		return false;
	if (memory->base == NO_REGISTER)
		return insn_has_target(insn)
			       ? insn->target.section != NULL
			       : image_site_at(image, (struct link_address){ memory->displacement },
					       &use->variable);
	use->base = image_arch(image)->registers[memory->base].assembly_name;
	use->displacement = memory->displacement;
	/* A relocated displacement is not in the file's bytes. */
	return !insn_has_target(insn);
}

/* At boot a paravirtual unlock becomes a call of this, or a store that is padded with a nop. */
static bool is_patched_unlock(const struct function *function, const struct insn *insn)
{
	const struct insn *next = function_insn_after(function, insn);

	if (insn->flow == FLOW_CALL)
		return insn->target_name && str_starts(insn->target_name, "__raw_callee_save_") &&
		       str_ends(insn->target_name, "_queued_spin_unlock");
	return insn_clears_byte(insn) &&
	       insn->memory.base == image_arch(function->image)->arguments[0] &&
	       insn->memory.index == NO_REGISTER && !insn->memory.displacement && next &&
	       next->effect == EFFECT_NONE && !insn->site.section->bytes;
}

static bool is_paravirt_unlock(const struct lock_finder *finder, const struct insn *insn)
{
	const char *name = insn->target_name;
	int64_t offset = insn->target_offset;
	const struct symbol *symbol;
	struct site site;

	if (insn->flow != FLOW_CALL || !insn->memory.present || insn->memory.base != NO_REGISTER ||
	    insn->memory.index != NO_REGISTER)
		return false;
	/* Older kernels give its absolute address. */
	if (!name &&
	    image_site_at(finder->image, (struct link_address){ insn->memory.displacement },
			  &site) &&
	    (symbol = image_symbol_at(finder->image, site))) {
		name = symbol->name;
		offset = (int64_t)(site.offset - symbol->site.offset);
	}
	if (!str_equal(name, "pv_ops"))
		return false;
	return finder->paravirt_unlock >= 0
		       ? offset == finder->paravirt_unlock
		       : is_inlined_from(finder->image, insn->site, "pv_queued_spin_unlock");
}

/* Returns the function whose work it does, or NULL. */
static const char *find_inline_unlock(const struct lock_finder *finder,
				      const struct function *function, const struct insn *insn,
				      struct lock_use *use)
{
	struct image *image = finder->image;

	if (is_paravirt_unlock(finder, insn) || is_patched_unlock(function, insn))
		return "_raw_spin_unlock";
	if ((insn->idiom != IDIOM_ATOMIC_ADD && !insn_clears_byte(insn)) ||
	    !find_operand(image, insn, use))
		return NULL;
	if (insn->idiom == IDIOM_ATOMIC_ADD)
		return is_inlined_from(image, insn->site, "queued_read_unlock") ? "_raw_read_unlock"
										: NULL;
	if (is_inlined_from(image, insn->site, "queued_write_unlock"))
		return "_raw_write_unlock";
	return is_inlined_from(image, insn->site, "*queued_spin_unlock") ? "_raw_spin_unlock"
									 : NULL;
}

static bool find_use(const struct lock_finder *finder, const struct function *function,
		     const struct insn *insn, struct lock_use *use)
{
	const struct arch *arch = image_arch(finder->image);

	*use = (struct lock_use){ insn->site, function->parts.items[0],
				  .base = arch->registers[arch->arguments[0]].assembly_name };
	if (insn->flow >= FLOW_CALL && insn->flow <= FLOW_BRANCH && !insn->target_offset &&
	    !function_jump_target(function, insn))
		use->what = lock_function_named(insn->target_name);
	if (!use->what && insn->flow == FLOW_CALL && !function_is_locking(use->function->name))
		use->what = lock_function_inlined_before(insn->target_name);
	if (use->what) {
		use->callee = insn->target_name;
		use->tail = insn->flow != FLOW_CALL;
		use->conditional = insn->flow == FLOW_BRANCH;
	} else if (finder->inline_unlocks) {
		use->what = lock_function_named(find_inline_unlock(finder, function, insn, use));
	}
	return use->what;
}

/* The kernel allows no probe on a jump label, which is a nop or a jump, nor on a static call. */
static bool add_landings(const struct function *function, const struct insn *insn, int steps,
			 struct lock_use *use)
{
	const struct insn *target = insn ? function_jump_target(function, insn) : NULL;

	if (!insn || insn->flow == FLOW_TRAP || steps > LOOK_AHEAD)
		return false;
	if (insn->flow == FLOW_JUMP && target && !insn->jump_label)
		return add_landings(function, target, steps + 1, use);
	if (insn_is_static_call(insn) && use->what->action != LOCK_ACQUIRE)
		return false;
	if (insn->effect == EFFECT_NONE || insn->jump_label || insn_is_static_call(insn))
		return add_landings(function, function_insn_after(function, insn), steps + 1,
				    use) &&
		       (!target || add_landings(function, target, steps + 1, use));
	for (size_t i = 0; i < use->landing_count; i++)
		if (site_equal(use->landings[i], insn->site))
			return true;
	if (use->landing_count == LANDINGS_MAX)
		return false;
	use->landings[use->landing_count++] = insn->site;
	return true;
}

/* Where the code goes on with the lock held: past the test of the result, if that is in sight. */
static const struct insn *on_success(const struct function *function, const struct insn *call,
				     enum lock_action action)
{
	const struct insn *next = function_insn_after(function, call), *at = next;
	bool tested = false;

	for (int i = 0; action != LOCK_ACQUIRE && at && i < LOOK_AHEAD; i++) {
		if (at->flow == FLOW_BRANCH && at->effect == EFFECT_COMPARE)
			tested = at->reg == image_arch(function->image)->results[0];
		if (tested && (at->idiom == IDIOM_IF_ZERO || at->idiom == IDIOM_IF_NOT_ZERO))
			return (at->idiom == IDIOM_IF_ZERO) == (action == LOCK_INTERRUPTIBLE)
				       ? function_jump_target(function, at)
				       : function_insn_after(function, at);
		if (at->flow != FLOW_NEXT)
			break;
		tested |= at->idiom == IDIOM_TEST_RESULT;
		at = function_insn_after(function, at);
	}
	return next;
}

struct visit {
	const struct insn *insn;
	int depth; /* locks of the same type that were taken since */
};

/* @uses has, for each instruction of the function, what it does to a lock or NULL. */
static void follow_hold(const struct function *function, const struct lock_function *const *uses,
			const struct insn *call, struct lock_use *use)
{
	_free_ uint8_t *seen = xcalloc(function->insns.count, sizeof(*seen));
	_array_ ARRAY(struct visit) pending = {};

	array_push(&pending, (struct visit){ on_success(function, call, use->what->action), 0 });
	while (pending.count) {
		struct visit visit = pending.items[--pending.count];
		const struct insn *insn = visit.insn;
		size_t index = insn ? insn - function->insns.items : 0;
		const struct basic_block *block;

		if (!insn || visit.depth >= NESTING_MAX || seen[index] & 1 << visit.depth)
			continue;
		seen[index] |= 1 << visit.depth;
		if (uses[index] && lock_function_pairs(use->what, uses[index])) {
			if (uses[index]->action == LOCK_RELEASE) {
				if (!array_any(known, &use->releases,
					       site_equal(*known, insn->site)))
					array_push(&use->releases, insn->site);
				if (!visit.depth--)
					continue;
			} else if (uses[index]->action == LOCK_ACQUIRE && insn != call) {
				visit.depth++;
			}
		}
		block = function_block_of(function, insn);
		if (insn != block_last(function, block)) {
			array_push(&pending, (struct visit){ insn + 1, visit.depth });
			continue;
		}
		use->escapes |= function_always_exits_at(function, insn);
		array_for_each(next, &block->successors)
			array_push(&pending,
				   (struct visit){
					   block_first(function, &function->blocks.items[*next]),
					   visit.depth });
	}
	use->escapes |= !use->releases.count;
}

static void find_uses(const struct lock_finder *finder, const struct function *function,
		      struct lock_use_list *list)
{
	_free_ const struct lock_function **uses =
		xcalloc(function->insns.count, sizeof(const struct lock_function *));
	struct lock_use found;

	array_for_each(insn, &function->insns)
		if (find_use(finder, function, insn, &found))
			uses[insn - function->insns.items] = array_push(list, found)->what;
	array_for_each(use, list) {
		const struct insn *call = function_insn_at(function, use->site);

		if (!lock_function_acquires(use->what))
			continue;
		use->escapes = use->tail;
		if (use->tail)
			continue;
		if (!add_landings(function, function_insn_after(function, call), 0, use))
			use->landing_count = 0;
		follow_hold(function, uses, call, use);
	}
}

const struct lock_findings *lock_finder_read(struct lock_finder *finder,
					     const struct symbol *symbol)
{
	struct link_address key = site_link(symbol->site);
	struct lock_findings *findings = map_get(&finder->findings, &key, sizeof(key));
	_cleanup_(function_freep) struct function *function = NULL;

	if (findings)
		return findings;
	*map_slot(&finder->findings, &key, sizeof(key)) = findings = xcalloc(1, sizeof(*findings));
	if (error_ignore(function_read(finder->image, symbol, &function))) {
		array_push(&findings->parts, symbol);
		return findings;
	}
	find_uses(finder, function, &findings->uses);
	findings->complete = function->complete;
	findings->parts = function->parts;
	function->parts = (struct symbol_list){};
	return findings;
}
