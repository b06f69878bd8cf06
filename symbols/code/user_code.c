#include "symbols/code/user_code.h"

#include <inttypes.h>

#include "symbols/code/function.h"
#include "symbols/code/insn.h"

#define STACK_CHECK_INSNS 8

struct error *code_find_probeable(struct image *image, const struct symbol *function,
				  uint64_t *offset)
{
	uint64_t wanted = *offset;
	struct insn insn;

	while (insn_read(image, site_add(function->site, *offset), &insn)) {
		uint64_t next = *offset + insn.size;
		bool keeps_registers;
		const char *refused = insn_uprobe_refusal(image, insn.site, &keeps_registers);
		_free_ char *name = refused ? xstrdup(refused) : NULL;

		if (!name)
			break;
		if (!keeps_registers || next == function->size ||
		    code_has_jump_to(image, function, next))
			return error_hint(
				error_failed(
					"the kernel cannot probe the instruction at %s+%" PRIu64
					" (%s)",
					function->name, wanted, name),
				"probe another line, or an offset");
		*offset = next;
	}
	return NULL;
}

/* Whether the code at @insn calls the runtime, and then jumps to the function's start. */
static bool restarts(const struct function *function, const struct insn *insn)
{
	const struct basic_block *block = function_block_of(function, insn);
	bool called = false;

	for (; insn < block_last(function, block); insn++)
		called |= insn->flow == FLOW_CALL;
	return called && insn->flow == FLOW_JUMP &&
	       site_equal(insn->target, function->parts.items[0]->site);
}

uint64_t code_after_stack_check(struct image *image, const struct symbol *symbol)
{
	_cleanup_(function_freep) struct function *function = NULL;
	uint64_t after = 0;

	if (error_ignore(function_read(image, symbol, &function)))
		return 0;
	for (const struct insn *insn = function_insn_at(function, symbol->site), *first = insn;
	     insn && insn - first < STACK_CHECK_INSNS; insn = function_insn_after(function, insn)) {
		const struct insn *target = function_jump_target(function, insn);

		if (insn->flow == FLOW_NEXT)
			continue;
		if (insn->flow != FLOW_BRANCH || !target || !restarts(function, target))
			break;
		after = insn_end(insn).offset - symbol->site.offset;
	}
	return after;
}

bool code_has_jump_to(struct image *image, const struct symbol *symbol, uint64_t offset)
{
	_cleanup_(function_freep) struct function *function = NULL;
	const struct basic_block *block;
	const struct insn *insn;

	if (error_ignore(function_read(image, symbol, &function)))
		return false;
	insn = function_insn_at(function, site_add(symbol->site, offset));
	block = insn ? function_block_of(function, insn) : NULL;
	if (!block || insn != block_first(function, block))
		return false;
	return array_any(before, &block->predecessors,
			 block_last(function, &function->blocks.items[*before]) + 1 != insn);
}

bool code_leads_to(struct image *image, const struct symbol *symbol, struct site target)
{
	const struct function *function;

	return !error_ignore(function_decode(image, symbol, &function)) &&
	       function_leads_to(function, target);
}

void code_tail_calls(struct image *image, const struct symbol *symbol, struct offset_list *targets)
{
	_cleanup_(function_freep) struct function *function = NULL;

	if (error_ignore(function_read(image, symbol, &function)))
		return;
	array_for_each(insn, &function->insns)
		if (insn_is_jump(insn) && insn->target.section &&
		    !function_jump_target(function, insn))
			array_push(targets, site_link(insn->target).value);
}
