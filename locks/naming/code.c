#include "locks/naming/code.h"

#include <string.h>

#include "locks/naming/translate.h"
#include "symbols/code/patched.h"

/* Far above the kernel's largest function. It bounds the time and memory that one can take. */
#define MAX_FUNCTION_SIZE (256 * 1024)
#define LANDING_PAD_SIZE 4

struct code_reader {
	struct image *image;
	struct decoder *decoder;
};

struct code_reader *code_reader_new(struct image *image)
{
	struct code_reader *reader;
	struct decoder *decoder;

	if (error_ignore(decoder_new(image, &decoder)))
		return NULL;
	reader = xcalloc(1, sizeof(*reader));
	reader->image = image;
	reader->decoder = decoder;
	return reader;
}

void code_reader_free(struct code_reader *reader)
{
	decoder_free(reader->decoder);
	free(reader);
}

/* A static key goes either way. Code that is read from memory has the way that is being taken. */
static void apply_jump_label(const struct code_reader *reader, struct op *op)
{
	const struct site *target;

	if (!image_file(reader->image) || op->kind != OP_OTHER || op->clobbers || op->size)
		return;
	target = image_jump_label_target(reader->image, op->site);
	if (target) {
		op->flow = FLOW_BRANCH;
		op->target = *target;
	}
}

static bool covers(const struct symbol *symbol, struct site site)
{
	return site.section == symbol->site.section &&
	       site.offset - symbol->site.offset < symbol->size;
}

/* Stops at what is no instruction; what came before it can still be used. */
static void read_part(struct code_reader *reader, const struct symbol *part, struct code *code)
{
	struct insn insn;

	for (struct site at = part->site; covers(part, at) && part->size <= MAX_FUNCTION_SIZE &&
					  decoder_read(reader->decoder, at, &insn);
	     at.offset += insn.size)
		apply_jump_label(reader,
				 array_push(&code->ops,
					    translate_insn(reader->image, reader->decoder, &insn)));
}

static bool is_jump(const struct op *op)
{
	return op->flow == FLOW_JUMP || op->flow == FLOW_BRANCH;
}

static const struct symbol *find_cold_part(const struct code *code)
{
	array_for_each(op, &code->ops) {
		const struct symbol *part;

		if (!is_jump(op) || !op->target.section || covers(code->function, op->target))
			continue;
		part = image_symbol_at(code->image, op->target);
		if (part && symbol_role(part->name) == ROLE_COLD)
			return part;
	}
	return NULL;
}

const struct symbol *code_function_at(struct code_reader *reader, struct site site)
{
	const struct symbol *part = image_symbol_at(reader->image, site);
	_array_ struct symbol_list candidates = {};
	_free_ char *name = NULL;
	const char *suffix;

	if (!part || !symbol_is_code(part))
		return NULL;
	suffix = strstr(part->name, ".cold");
	if (!suffix)
		return part;
	name = xstrndup(part->name, suffix - part->name);
	image_symbols_named(reader->image, name, &candidates);
	array_for_each(candidate, &candidates) {
		_cleanup_(code_free) struct code code = { reader->image, .function = *candidate };

		read_part(reader, *candidate, &code);
		if (find_cold_part(&code) == part)
			return *candidate;
	}
	return NULL;
}

const struct op *code_op_at(const struct code *code, struct site site)
{
	bool in_own_part = covers(code->function, site);
	size_t low = 0, high = code->ops.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct op *op = &code->ops.items[middle];
		bool before = covers(code->function, op->site) == in_own_part
				      ? op->site.offset + op->length <= site.offset
				      : !in_own_part;

		if (before)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == code->ops.count || code->ops.items[low].site.section != site.section ||
	    code->ops.items[low].site.offset > site.offset)
		return NULL;
	return &code->ops.items[low];
}

static int compare_op_to_block(const void *index, const void *block)
{
	return compare_numbers(*(const uint32_t *)index, ((const struct block *)block)->first);
}

const struct block *code_block_of(const struct code *code, const struct op *op)
{
	uint32_t index = op - code->ops.items;

	return &code->blocks.items[array_upper_bound(&index, code->blocks.items, code->blocks.count,
						     sizeof(struct block), compare_op_to_block) -
				   1];
}

static const struct op *jump_target(const struct code *code, const struct op *op)
{
	const struct op *target;

	if (!is_jump(op) || !op->target.section)
		return NULL;
	target = code_op_at(code, op->target);
	return target && site_equal(target->site, op->target) ? target : NULL;
}

static bool never_returns(const struct op *op)
{
	static const char *const names[] = { "__stack_chk_fail", "panic",	  "fortify_panic",
					     "__fortify_panic",	 "do_exit",	  "abort",
					     "_Unwind_Resume",	 "__assert_fail", "exit",
					     "__cxa_throw",	 "__cxa_rethrow" };

	for (size_t i = 0; op->kind == OP_CALL && i < ARRAY_SIZE(names); i++)
		if (str_equal(op->operand.global.name, names[i]))
			return true;
	return false;
}

/* In memory, the call of __fentry__ may have become one of ftrace's trampolines. */
static bool is_tracing_call(const struct code *code, const struct op *op, const char *callee)
{
	return str_equal(callee, "__fentry__") ||
	       (!image_file(code->image) && covers(code->function, op->site) &&
		op->site.offset - code->function->site.offset <= LANDING_PAD_SIZE && callee &&
		(strstr(callee, "ftrace") || str_starts(callee, "bpf_trampoline")));
}

static void classify_calls(struct code *code)
{
	array_for_each(op, &code->ops) {
		const char *callee = op->operand.global.name;

		if (op->flow == FLOW_NEXT)
			continue;
		if (is_jump(op) && !jump_target(code, op) && (callee || op->target.section))
			op->kind = OP_TAIL_CALL;
		/* Retpolines and static calls are indirect calls in disguise. */
		if (callee && (op->operand.displacement || strstr(callee, "__x86_indirect_") ||
			       str_starts(callee, "__SCT__")))
			op->operand.global = (struct global){};
		if (op->kind == OP_CALL && is_tracing_call(code, op, callee)) {
			op->kind = OP_OTHER;
			op->flow = FLOW_NEXT;
		}
		if (never_returns(op))
			op->flow = FLOW_RETURN;
	}
}

static void cut_into_blocks(struct code *code)
{
	_free_ bool *leads = xcalloc(code->ops.count + 1, sizeof(*leads));

	leads[0] = true;
	array_for_each(op, &code->ops) {
		const struct op *target = jump_target(code, op);

		if (target)
			leads[target - code->ops.items] = true;
		if (op->flow != FLOW_NEXT && op->flow != FLOW_CALL)
			leads[op - code->ops.items + 1] = true;
		if (op > code->ops.items &&
		    !site_equal(site_add(op[-1].site, op[-1].length), op->site))
			leads[op - code->ops.items] = true;
	}
	for (uint32_t i = 0; i < code->ops.count; i++) {
		if (leads[i])
			array_push(&code->blocks, (struct block){ .first = i });
		code->blocks.items[code->blocks.count - 1].end = i + 1;
	}
}

static void connect(struct code *code, struct block *from, const struct block *to)
{
	uint32_t target = to - code->blocks.items;

	array_push(&from->targets, target);
	array_push(&code->blocks.items[target].sources, from - code->blocks.items);
}

static const struct op *last_op(const struct code *code, const struct block *block)
{
	return &code->ops.items[block->end - 1];
}

static bool is_followed_directly(const struct code *code, const struct block *block)
{
	const struct op *last = last_op(code, block);

	return block->end < code->ops.count &&
	       site_equal(site_add(last->site, last->length), last[1].site);
}

static void connect_blocks(struct code *code)
{
	struct block *table_jump = NULL;

	array_for_each(block, &code->blocks) {
		const struct op *last = last_op(code, block), *target = jump_target(code, last);

		if (target)
			connect(code, block, code_block_of(code, target));
		if (is_followed_directly(code, block) && last->flow != FLOW_JUMP &&
		    last->flow != FLOW_RETURN && last->flow != FLOW_TRAP)
			connect(code, block, block + 1);
		if (last->flow == FLOW_JUMP && !last->target.section && last->kind == OP_OTHER &&
		    !table_jump && image_kind(code->image) == IMAGE_PROGRAM)
			table_jump = block;
	}
	/* What nothing else leads to follows a WARN()'s two-byte trap, or is a case of a switch. */
	array_for_each(block, &code->blocks) {
		if (block == code->blocks.items || block->sources.count)
			continue;
		if (last_op(code, block - 1)->flow == FLOW_TRAP &&
		    last_op(code, block - 1)->length > 1)
			connect(code, block - 1, block);
		else if (table_jump)
			connect(code, table_jump, block);
	}
}

/* Adds, in reverse postorder, the blocks that @start leads to and that are not yet @seen. */
static void order_from(struct code *code, uint32_t start, bool *seen, uint32_t *progress)
{
	_array_ struct index_list stack = {}, finished = {};

	seen[start] = true;
	array_push(&stack, start);
	while (stack.count) {
		uint32_t index = stack.items[stack.count - 1], next;
		struct block *block = &code->blocks.items[index];

		if (progress[index] == block->targets.count) {
			block->detached = start != 0;
			array_push(&finished, index);
			stack.count--;
			continue;
		}
		next = block->targets.items[progress[index]++];
		if (!seen[next]) {
			seen[next] = true;
			array_push(&stack, next);
		}
	}
	while (finished.count)
		array_push(&code->order, finished.items[--finished.count]);
}

bool code_read(struct code_reader *reader, const struct symbol *function, struct code *code)
{
	const struct symbol *cold;
	_free_ uint32_t *progress = NULL;
	_free_ bool *seen = NULL;

	*code = (struct code){ reader->image, .function = function };
	read_part(reader, function, code);
	if (!code->ops.count)
		return false;
	cold = find_cold_part(code);
	if (cold && cold != function)
		read_part(reader, cold, code);
	classify_calls(code);
	cut_into_blocks(code);
	connect_blocks(code);

	seen = xcalloc(code->blocks.count, sizeof(*seen));
	progress = xcalloc(code->blocks.count, sizeof(*progress));
	for (uint32_t i = 0; i < code->blocks.count; i++)
		if (!seen[i])
			order_from(code, i, seen, progress);
	return true;
}

void code_free(struct code *code)
{
	array_for_each(block, &code->blocks) {
		array_free(&block->sources);
		array_free(&block->targets);
	}
	array_free(&code->ops);
	array_free(&code->blocks);
	array_free(&code->order);
}
