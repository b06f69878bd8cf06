#include "locks/calls.h"

#include <bpf/btf.h>
#include <string.h>

#include "symbols/dwarf/type.h"
#include "symbols/elf/reloc.h"
#include "symbols/kernel/kernel.h"
#include "util/map.h"

/* How many locks of one type a way through a function is followed into. */
#define NESTING_MAX 8
/* How many instructions may lie between a call and its landing, or the test of its result. */
#define LOOK_AHEAD 8

struct lock_finder {
	struct body_reader reader;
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

struct error *lock_finder_new(struct image *image, struct lock_finder **made)
{
	_free_ struct lock_finder *finder = xcalloc(1, sizeof(*finder));

	TRY(body_reader_open(&finder->reader, image));
	finder->inline_unlocks = has_inline_unlocks(image);
	finder->paravirt_unlock = finder->inline_unlocks ? find_paravirt_unlock(image) : -1;
	*made = take(finder);
	return NULL;
}

void lock_finder_free(struct lock_finder *finder)
{
	map_for_each(entry, &finder->findings) {
		struct lock_findings *findings = entry->value;

		array_for_each(use, &findings->uses)
			array_free(&use->releases);
		array_free(&findings->uses);
		array_free(&findings->pieces);
	}
	map_free_values(&finder->findings);
	body_reader_close(&finder->reader);
	free(finder);
}

static bool is_inlined_from(struct image *image, struct site site, const char *pattern)
{
	struct debuginfo *info = image_debuginfo(image);
	_array_ struct source_frames frames = {};

	if (info)
		debuginfo_frames_at(info, site, &frames);
	array_for_each(frame, &frames)
		if (frame->function && glob_match(pattern, frame->function))
			return true;
	return false;
}

/* At boot a paravirtual unlock becomes a call of this, or a store that is padded with a nop. */
static bool is_patched_unlock(const struct body *body, const struct instruction *insn)
{
	const struct instruction *next = body_after(body, insn);

	if (insn->flow == FLOW_CALL)
		return insn->target_name && str_starts(insn->target_name, "__raw_callee_save_") &&
		       str_ends(insn->target_name, "_queued_spin_unlock");
	return insn->shape == SHAPE_CLEAR_BYTE && str_equal(insn->base, "rdi") &&
	       !insn->displacement && next && next->shape == SHAPE_NOP &&
	       !insn->site.section->bytes;
}

static bool is_paravirt_unlock(const struct lock_finder *finder, const struct instruction *insn)
{
	if (insn->shape != SHAPE_CALL_THROUGH || !str_equal(insn->target_name, "pv_ops"))
		return false;
	return finder->paravirt_unlock >= 0
		       ? insn->target_offset == finder->paravirt_unlock
		       : is_inlined_from(finder->reader.image, insn->site, "pv_queued_spin_unlock");
}

/* Returns the function whose work it does, or NULL. */
static const char *find_inline_unlock(const struct lock_finder *finder, const struct body *body,
				      const struct instruction *insn, struct lock_use *use)
{
	struct image *image = finder->reader.image;

	if (is_paravirt_unlock(finder, insn) || is_patched_unlock(body, insn))
		return "_raw_spin_unlock";
	if (!insn->base && !insn->target.section)
		return NULL;
	use->base = insn->base;
	use->displacement = insn->displacement;
	use->variable = insn->target;
	if (insn->shape == SHAPE_LOCKED_ADD &&
	    is_inlined_from(image, insn->site, "queued_read_unlock"))
		return "_raw_read_unlock";
	if (insn->shape != SHAPE_CLEAR_BYTE)
		return NULL;
	if (is_inlined_from(image, insn->site, "queued_write_unlock"))
		return "_raw_write_unlock";
	return is_inlined_from(image, insn->site, "*queued_spin_unlock") ? "_raw_spin_unlock"
									 : NULL;
}

static bool find_use(const struct lock_finder *finder, const struct body *body,
		     const struct instruction *insn, struct lock_use *use)
{
	*use = (struct lock_use){ insn->site, body->function, .base = "rdi" };
	if (insn->flow >= FLOW_CALL && insn->flow <= FLOW_BRANCH && !insn->target_offset &&
	    !body_target(body, insn))
		use->what = lock_function_named(insn->target_name);
	if (use->what) {
		use->callee = insn->target_name;
		use->tail = insn->flow != FLOW_CALL;
		use->conditional = insn->flow == FLOW_BRANCH;
	} else if (finder->inline_unlocks) {
		use->what = lock_function_named(find_inline_unlock(finder, body, insn, use));
	}
	return use->what;
}

/* The kernel allows no probe on a jump label, which is a nop or a jump, nor on a static call. */
static bool add_landings(const struct body *body, const struct instruction *insn, int steps,
			 struct lock_use *use)
{
	const struct instruction *target = insn ? body_target(body, insn) : NULL;

	if (!insn || insn->flow == FLOW_TRAP || steps > LOOK_AHEAD)
		return false;
	if (insn->flow == FLOW_JUMP && target && insn->shape != SHAPE_LABEL)
		return add_landings(body, target, steps + 1, use);
	if (insn->shape == SHAPE_PATCHED_CALL && use->what->action != LOCK_ACQUIRE)
		return false;
	if (insn->shape == SHAPE_NOP || insn->shape == SHAPE_LABEL ||
	    insn->shape == SHAPE_PATCHED_CALL)
		return add_landings(body, body_after(body, insn), steps + 1, use) &&
		       (!target || add_landings(body, target, steps + 1, use));
	for (size_t i = 0; i < use->landing_count; i++)
		if (site_equal(use->landings[i], insn->site))
			return true;
	if (use->landing_count == LANDINGS_MAX)
		return false;
	use->landings[use->landing_count++] = insn->site;
	return true;
}

/* Where the code goes on with the lock held: past the test of the result, if that is in sight. */
static const struct instruction *on_success(const struct body *body, const struct instruction *call,
					    enum lock_action action)
{
	const struct instruction *next = body_after(body, call), *at = next;
	bool tested = false;

	for (int i = 0; action != LOCK_ACQUIRE && at && i < LOOK_AHEAD; i++) {
		if (tested && (at->shape == SHAPE_IF_ZERO || at->shape == SHAPE_IF_NOT_ZERO))
			return (at->shape == SHAPE_IF_ZERO) == (action == LOCK_INTERRUPTIBLE)
				       ? body_target(body, at)
				       : body_after(body, at);
		if (at->flow != FLOW_NEXT)
			break;
		tested |= at->shape == SHAPE_TEST_RESULT;
		at = body_after(body, at);
	}
	return next;
}

struct visit {
	const struct instruction *insn;
	int depth; /* locks of the same type that were taken since */
};

static void add_release(struct lock_use *use, struct site site)
{
	array_for_each(known, &use->releases)
		if (site_equal(*known, site))
			return;
	array_push(&use->releases, site);
}

/* @uses has, for each instruction of the body, what it does to a lock or NULL. */
static void follow_hold(const struct body *body, const struct lock_function *const *uses,
			const struct instruction *call, struct lock_use *use)
{
	_free_ uint8_t *seen = xcalloc(body->code.count, sizeof(*seen));
	_array_ struct {
		ARRAY_OF(struct visit);
	} pending = {};

	array_push(&pending, (struct visit){ on_success(body, call, use->what->action), 0 });
	while (pending.count) {
		struct visit visit = pending.items[--pending.count];
		const struct instruction *insn = visit.insn;
		size_t index = insn ? insn - body->code.items : 0;
		const struct instruction *next;

		if (!insn || visit.depth >= NESTING_MAX || seen[index] & 1 << visit.depth)
			continue;
		seen[index] |= 1 << visit.depth;
		next = body_after(body, insn);
		if (uses[index] && lock_function_pairs(use->what, uses[index])) {
			if (uses[index]->action == LOCK_RELEASE) {
				add_release(use, insn->site);
				if (!visit.depth--)
					continue;
			} else if (uses[index]->action == LOCK_ACQUIRE && insn != call) {
				visit.depth++;
			}
		}
		use->escapes |= body_exits_at(body, insn);
		array_push(&pending, (struct visit){ body_target(body, insn), visit.depth });
		if (insn->flow <= FLOW_CALL || insn->flow == FLOW_BRANCH ||
		    insn->shape == SHAPE_LABEL)
			array_push(&pending, (struct visit){ next, visit.depth });
	}
	use->escapes |= !use->releases.count;
}

static void find_uses(const struct lock_finder *finder, const struct body *body,
		      struct lock_use_list *list)
{
	_free_ const struct lock_function **uses =
		xcalloc(body->code.count, sizeof(const struct lock_function *));
	struct lock_use found;

	array_for_each(insn, &body->code)
		if (find_use(finder, body, insn, &found))
			uses[insn - body->code.items] = array_push(list, found)->what;
	array_for_each(use, list) {
		const struct instruction *call = body_at(body, use->site);

		if (!lock_function_acquires(use->what))
			continue;
		use->escapes = use->tail;
		if (use->tail)
			continue;
		if (!add_landings(body, body_after(body, call), 0, use))
			use->landing_count = 0;
		follow_hold(body, uses, call, use);
	}
}

const struct lock_findings *lock_finder_read(struct lock_finder *finder,
					     const struct symbol *function)
{
	struct link_address key = site_link(function->site);
	struct lock_findings *findings = map_get(&finder->findings, &key, sizeof(key));
	_cleanup_(body_free) struct body body = {};

	if (findings)
		return findings;
	*map_slot(&finder->findings, &key, sizeof(key)) = findings = xcalloc(1, sizeof(*findings));
	body_read(&finder->reader, function, &body);
	find_uses(finder, &body, &findings->uses);
	findings->complete = body.complete;
	findings->pieces = body.pieces;
	body.pieces = (struct symbol_list){};
	return findings;
}
