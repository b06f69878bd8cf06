#include "symbols/code/function.h"

#include <string.h>
#include <sys/param.h>

#include "symbols/code/function_private.h"
#include "symbols/code/insn.h"
#include "symbols/code/patched.h"
#include "symbols/code/plt.h"
#include "symbols/elf/image_private.h"

/* It bounds the time and memory that one function can take. */
#define PART_SIZE_LIMIT (4U << 20)

void block_list_free(struct block_list *blocks)
{
	array_for_each(block, blocks) {
		array_free(&block->predecessors);
		array_free(&block->successors);
	}
	array_free(blocks);
}

void function_free(struct function *function)
{
	if (!function)
		return;
	block_list_free(&function->blocks);
	array_free(&function->insns);
	array_free(&function->parts);
	free(function);
}

static bool has_part(const struct function *function, const struct symbol *part)
{
	return array_any(known, &function->parts, site_equal((*known)->site, part->site));
}

/* Without a file, a function seems to go on to the next, over the zeros between sections. */
static bool only_zeros_follow(struct image *image, const struct symbol *part, uint64_t at)
{
	static const uint8_t zeros[16];
	uint8_t bytes[sizeof(zeros)] = {};

	if (image->file)
		return false;
	image_read(image, site_add(part->site, at), bytes, MIN(sizeof(bytes), part->size - at));
	return !memcmp(bytes, zeros, sizeof(zeros));
}

/* By the processor's features, a jump may become a nop and a nop a jump. Gives where that leads. */
static bool find_alternative_jump(struct image *image, const struct insn *insn, struct site *target)
{
	const struct site *alternative = image_alternative(image, insn->site);
	struct insn other = *insn;

	if (!alternative || (insn->flow != FLOW_JUMP &&
			     !(alternative->section && insn_read(image, *alternative, &other))))
		return false;
	*target = other.target;
	return other.flow == FLOW_JUMP && target->section;
}

static void resolve_target(struct function *function, const struct symbol *part, struct insn *insn)
{
	struct image *image = function->image;
	const struct site *label = NULL;
	const struct symbol *other;
	struct site alternative;

	if (image->kind != IMAGE_PROGRAM &&
	    (insn->effect == EFFECT_NONE || insn->flow == FLOW_JUMP))
		label = image_jump_label_target(image, insn->site)
				?: find_alternative_jump(image, insn, &alternative) ? &alternative
										    : NULL;
	if (label) {
		insn->jump_label = true;
		insn->target = *label;
	}
	if (!insn->target.section || (insn->flow == FLOW_NEXT && !label))
		return;
	if (!insn->target_name && image->kind == IMAGE_PROGRAM)
		insn->target_name = plt_import_at(image, insn->target);
	if (insn->flow == FLOW_CALL || symbol_covers(part, insn->target))
		return;
	other = image_symbol_at(image, insn->target);
	if (other && symbol_role(other->name) == ROLE_COLD && !has_part(function, other))
		array_push(&function->parts, other);
}

/* Without a file, a function also seems to have the pointer that ftrace keeps before the next. */
static size_t literal_at_end(struct image *image, const struct symbol *part)
{
	const struct arch_code *code = image_arch(image)->code;
	uint8_t bytes[sizeof(uint64_t)];

	if (image->file || !code->ftrace_literal_size || part->size <= sizeof(bytes))
		return 0;
	return code->ftrace_literal_size((struct code_bytes){
		bytes,
		image_read(image, site_add(part->site, part->size - sizeof(bytes)), bytes,
			   sizeof(bytes)),
		.address = 0 });
}

static void read_part(struct function *function, const struct symbol *part)
{
	uint64_t size = MIN(part->size, PART_SIZE_LIMIT);
	struct insn insn;

	function->complete &= size && size == part->size;
	size -= literal_at_end(function->image, part);
	for (uint64_t at = 0; at < size; at += insn.size) {
		bool decoded = insn_read(function->image, site_add(part->site, at), &insn);

		if (at && (!decoded || insn.idiom == IDIOM_ZEROS) &&
		    only_zeros_follow(function->image, part, at))
			return;
		if (!decoded) {
			function->complete = false;
			return;
		}
		resolve_target(function, part, &insn);
		array_push(&function->insns, insn);
	}
}

/* Only an exception or a table may lead to a part. Those of duplicate symbols are told apart by
 * jumps alone. */
static void add_parts_by_name(struct function *function)
{
	const char *name = function->parts.items[0]->name;
	_array_ struct symbol_list family = {};

	if (!image_unique_symbol(function->image, name))
		return;
	image_symbols_of_family(function->image, name, &family);
	array_for_each(member, &family)
		if (symbol_owner_length((*member)->name) == strlen(name) &&
		    symbol_is_code(*member) && !has_part(function, *member))
			array_push(&function->parts, *member);
}

static int compare_insns(const void *a, const void *b)
{
	return compare_numbers(insn_address(a), insn_address(b));
}

static struct error *read_whole(struct image *image, const struct symbol *symbol,
				struct function **result)
{
	_cleanup_(function_freep) struct function *function = xcalloc(1, sizeof(*function));

	*function = (struct function){ .image = image, .complete = true };
	array_push(&function->parts, symbol);
	add_parts_by_name(function);
	for (size_t i = 0; i < function->parts.count; i++)
		read_part(function, function->parts.items[i]);
	if (function->parts.count > 1)
		array_sort(&function->insns, compare_insns);
	if (!function_insn_at(function, symbol->site))
		return error_new(ERROR_UNSUPPORTED, "the code of %s cannot be read", symbol->name);
	function_find_blocks(function);
	*result = take(function);
	return NULL;
}

struct error *function_read(struct image *image, const struct symbol *symbol,
			    struct function **function)
{
	_array_ struct symbol_list owners = {};

	if (symbol_role(symbol->name) == ROLE_COLD) {
		_free_ char *name = xstrndup(symbol->name, symbol_owner_length(symbol->name));

		image_symbols_named(image, name, &owners);
	}
	array_for_each(owner, &owners) {
		_cleanup_(function_freep) struct function *whole = NULL;

		if (!error_ignore(read_whole(image, *owner, &whole)) && has_part(whole, symbol)) {
			*function = take(whole);
			return NULL;
		}
	}
	return read_whole(image, symbol, function);
}

const struct symbol *function_owner(struct image *image, const struct symbol *symbol)
{
	_cleanup_(function_freep) struct function *function = NULL;

	if (symbol_role(symbol->name) != ROLE_COLD ||
	    error_ignore(function_read(image, symbol, &function)))
		return symbol;
	return function->parts.items[0];
}

static void forget_functions(void *functions)
{
	map_for_each(entry, (struct map *)functions)
		function_free(entry->value);
	map_free(functions);
}

struct error *function_decode(struct image *image, const struct symbol *symbol,
			      const struct function **function)
{
	struct map *kept = image_state(image, sizeof(*kept), forget_functions);
	uint64_t key[] = { site_link(symbol->site).value, symbol->size };
	struct function *read;

	*function = map_get(kept, key, sizeof(key));
	if (*function)
		return NULL;
	TRY(function_read(image, symbol, &read));
	*function = *map_slot(kept, key, sizeof(key)) = read;
	return NULL;
}

const struct insn *function_insn_around(const struct function *function, struct site site)
{
	const struct insn *insn;
	size_t before;

	if (!site.section)
		return NULL;
	before = array_partition_point(each, &function->insns,
				       insn_address(each) <= site_link(site).value);
	insn = before ? &function->insns.items[before - 1] : NULL;
	return insn && insn->site.section == site.section &&
			       site.offset - insn->site.offset < insn->size
		       ? insn
		       : NULL;
}

const struct insn *function_insn_at(const struct function *function, struct site site)
{
	const struct insn *insn = function_insn_around(function, site);

	return insn && site_equal(insn->site, site) ? insn : NULL;
}

const struct insn *function_insn_after(const struct function *function, const struct insn *insn)
{
	const struct insn *next = insn + 1;

	return next < function->insns.items + function->insns.count &&
			       site_equal(next->site, insn_end(insn))
		       ? next
		       : NULL;
}

const struct basic_block *block_list_find(const struct block_list *blocks, uint32_t index)
{
	return &blocks->items[array_partition_point(block, blocks, block->first <= index) - 1];
}

const struct basic_block *function_block_of(const struct function *function,
					    const struct insn *insn)
{
	return block_list_find(&function->blocks, insn - function->insns.items);
}

const struct insn *function_jump_target(const struct function *function, const struct insn *insn)
{
	if (!insn->jump_label && (!insn_is_jump(insn) || insn->indirect))
		return NULL;
	/* glibc jumps over a lock prefix, into the instruction. */
	return function_insn_around(function, insn->target);
}

bool function_exits_at(const struct function *function, const struct insn *insn)
{
	const struct basic_block *block = function_block_of(function, insn);

	return block->exits && insn == block_last(function, block);
}

bool function_always_exits_at(const struct function *function, const struct insn *insn)
{
	/* What nothing leads to may be data that only looks like a jump, as kCFI's hashes can. */
	return insn->flow == FLOW_RETURN ||
	       (insn->flow == FLOW_JUMP && insn->target_name && function_exits_at(function, insn) &&
		!(insn->target_offset && function_block_of(function, insn)->detached));
}

bool function_joins_at(const struct function *function, const struct insn *insn)
{
	const struct basic_block *block = function_block_of(function, insn);
	uint32_t index = block - function->blocks.items;

	if (insn != block_first(function, block))
		return false;
	if (index == function->entry)
		return block->predecessors.count;
	/* Marks that end a block come before the padding that aligns the next. */
	array_for_each(source, &block->predecessors)
		if (*source + 1 == index && insn[-1].flow != FLOW_JUMP &&
		    (insn[-1].effect != EFFECT_NONE || insn[-1].jump_label))
			return block->predecessors.count > 1;
	return false;
}

bool function_leads_to(const struct function *function, struct site target)
{
	return array_any(insn, &function->insns,
			 insn->flow != FLOW_NEXT && site_equal(insn->target, target));
}

static bool is_named_as_never_returning(const char *name)
{
	static const char *const names[] = {
		"abort",
		"exit",
		"_exit",
		"_Exit",
		"quick_exit",
		"pthread_exit",
		"thrd_exit",
		"err",
		"errx",
		"verr",
		"verrx",
		"longjmp",
		"_longjmp",
		"siglongjmp",
		"__longjmp_chk",
		"__assert_fail",
		"__stack_chk_fail",
		"__chk_fail",
		"_Unwind_Resume",
		"__cxa_throw",
		"__cxa_rethrow",
		"__cxa_bad_cast",
		"__cxa_bad_typeid",
		"__cxa_throw_bad_array_new_length",
		"__cxa_call_unexpected",
		"_ZSt9terminatev",
		"panic",
		"fortify_panic",
		"__fortify_panic",
		"do_exit",
		"do_group_exit",
		"make_task_dead",
		"kthread_exit",
		"usercopy_abort",
		"__module_put_and_kthread_exit",
		"kthread_complete_and_exit",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (*name == *names[i] && str_equal(name, names[i]))
			return true;
	return str_starts(name, "_ZSt") && strstr(name, "__throw_");
}

static bool has_no_way_out(struct image *image, const struct symbol *callee)
{
	struct insn insn = {};

	for (uint64_t at = 0; at < callee->size; at += insn.size)
		if (!insn_read(image, site_add(callee->site, at), &insn) ||
		    insn.flow == FLOW_RETURN ||
		    (insn_is_jump(&insn) && (insn.indirect || !symbol_covers(callee, insn.target))))
			return false;
	return insn.flow != FLOW_NEXT; /* assembly may run on into the next function */
}

bool call_never_returns(struct image *image, const struct insn *insn, bool look_inside)
{
	const struct symbol *callee;

	if (!insn->target_name || insn->target_offset)
		return false;
	callee = insn->target.section ? image_symbol_at(image, insn->target) : NULL;
	/* A program may have an err() or a panic() of its own, which does return. */
	if (image->kind != IMAGE_PROGRAM || !callee)
		return is_named_as_never_returning(insn->target_name);
	return look_inside && !insn->indirect && has_no_way_out(image, callee);
}
