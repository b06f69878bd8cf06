#include "locks/naming/code.h"

#include "symbols/code/insn.h"
#include "symbols/kernel/kernel.h"

/* Far above the kernel's largest function. It bounds the time and memory that one can take. */
#define MAX_FUNCTION_SIZE (256 * 1024)
/* Smaller numbers are offsets and constants. Programs that are not PIE start here. */
#define LOWEST_ADDRESS 0x400000

static bool is_after_percpu(struct image *image, struct site site)
{
	const struct section *percpu = image_section_named(image, ".data..percpu");

	return percpu &&
	       site_link(site).value - percpu->link_start - percpu->size < MODULE_PERCPU_SIZE;
}

static bool refer_to_site(struct operand *operand, struct image *image, struct site site)
{
	const struct symbol *symbol = image_symbol_at(image, site);

	/* vmlinux's symbols just after its per-CPU data are stale: modules have theirs there. */
	if (!symbol || (!image_file(image) && !site.section->executable &&
			image_kind(image) == IMAGE_VMLINUX && is_after_percpu(image, site)))
		return false;
	operand->global = (struct global){ symbol->name, image, symbol };
	operand->displacement = (int64_t)(site.offset - symbol->site.offset);
	return true;
}

/* For a displacement that may be a variable's address. */
static void refer_to_address(struct operand *operand, struct image *image)
{
	struct module *module = image_module(image);
	uint64_t address = operand->displacement;
	struct site site;

	if (image_site_at(image, (struct link_address){ address }, &site)) {
		/* In a module's file, addresses come only from relocations. */
		if (image_kind(image) != IMAGE_MODULE || !image_file(image))
			refer_to_site(operand, image, site);
	} else if (module && !image_file(image) &&
		   kernel_site_of(module_kernel(module), (struct address){ address }, &module,
				  &site)) {
		refer_to_site(operand, module_image(module), site);
	}
}

void operand_refer_to_percpu(struct image *image, struct operand *operand)
{
	if (image_kind(image) != IMAGE_PROGRAM && operand->displacement)
		refer_to_address(operand, image);
}

/* What the decoder found: a relative operand, a branch's target or a relocation. */
static bool refer_to_target(struct operand *operand, struct image *image, const struct insn *insn)
{
	if (insn->target.section && refer_to_site(operand, image, insn->target))
		return true;
	if (insn->target.section || !insn->target_name)
		return false;
	operand->global = (struct global){ .name = insn->target_name };
	operand->displacement = insn->target_offset;
	return true;
}

static bool looks_like_address(struct image *image, int64_t value)
{
	return image_kind(image) == IMAGE_PROGRAM ? value >= LOWEST_ADDRESS
						  : value < -LOWEST_ADDRESS;
}

void operand_refer_anew(struct image *image, struct operand *operand)
{
	const struct symbol *symbol = operand->global.symbol;
	struct operand other = {};
	struct site site;

	if (!operand->global.name && looks_like_address(image, operand->displacement))
		refer_to_address(operand, image);
	if (!symbol || (uint64_t)operand->displacement < symbol->size)
		return;
	image = operand->global.image;
	site = site_add(symbol->site, operand->displacement);
	other.displacement = (int64_t)site_link(site).value;
	if (site.offset >= site.section->size || !refer_to_site(&other, image, site))
		refer_to_address(&other, image);
	if (other.global.name)
		*operand = other;
}

static void find_variable(struct operand *operand, struct image *image, const struct insn *insn)
{
	if (insn->op.is_target && refer_to_target(operand, image, insn))
		return;
	if (insn->op.per_cpu)
		operand_refer_to_percpu(image, operand);
	else if (insn->op.may_be_address && looks_like_address(image, operand->displacement))
		refer_to_address(operand, image);
}

static void find_callee(struct operand *operand, struct image *image, const struct insn *insn)
{
	/* A static call is an indirect one in disguise. */
	if (!insn->indirect && refer_to_target(operand, image, insn) &&
	    (operand->displacement || str_starts(operand->global.name, STATIC_CALL_PREFIX)))
		operand->global = (struct global){};
}

static struct op op_of(const struct function *function, const struct basic_block *block,
		       const struct insn *insn)
{
	const struct insn_op *from = &insn->op;
	bool is_last = insn == block_last(function, block);
	struct op op = { insn->site,
			 insn->size,
			 from->kind,
			 insn->flow,
			 from->reg,
			 from->second,
			 from->is_pair,
			 (int16_t)(from->size && from->kind != OP_PUSH && from->kind != OP_POP
					   ? insn->step
					   : 0),
			 from->size,
			 .operand = { from->base, from->index, from->scale, from->displacement } };

	if (insn->flow == FLOW_NEXT) {
		op.clobbers = insn->writes;
		find_variable(&op.operand, function->image, insn);
	} else if (insn->flow == FLOW_RETURN) {
		op.kind = OP_RETURN;
	} else if (insn_calls_ftrace(function->image, function->parts.items[0], insn)) {
		op.flow = FLOW_NEXT;
	} else if (insn->flow == FLOW_CALL) {
		op.kind = OP_CALL;
		op.flow = is_last && !block->successors.count ? FLOW_TRAP : FLOW_CALL;
		find_callee(&op.operand, function->image, insn);
	} else if (is_last && block->exits && insn_has_target(insn) && !insn->memory.present) {
		op.kind = OP_TAIL_CALL;
		find_callee(&op.operand, function->image, insn);
	}
	return op;
}

const struct symbol *code_function_at(struct image *image, struct site site)
{
	const struct symbol *part = image_symbol_at(image, site);

	if (!part || !symbol_is_code(part))
		return NULL;
	part = function_owner(image, part);
	return symbol_role(part->name) == ROLE_COLD ? NULL : part;
}

const struct op *code_op_at(const struct code *code, struct site site)
{
	size_t before = array_partition_point(each, &code->ops,
					      site_link(each->site).value <= site_link(site).value);
	const struct op *op = before ? &code->ops.items[before - 1] : NULL;

	return op && op->site.section == site.section && site.offset - op->site.offset < op->length
		       ? op
		       : NULL;
}

const struct basic_block *code_block_of(const struct code *code, const struct op *op)
{
	return block_list_find(&code->blocks, op - code->ops.items);
}

/* Adds, in reverse postorder, the blocks that @start leads to and that are not yet @seen. */
static void order_from(struct code *code, uint32_t start, bool *seen, uint32_t *progress)
{
	_array_ struct block_indexes stack = {}, finished = {};

	seen[start] = true;
	array_push(&stack, start);
	while (stack.count) {
		uint32_t index = stack.items[stack.count - 1], next;
		const struct basic_block *block = &code->blocks.items[index];

		if (progress[index] == block->successors.count) {
			array_push(&finished, index);
			stack.count--;
			continue;
		}
		next = block->successors.items[progress[index]++];
		if (!seen[next]) {
			seen[next] = true;
			array_push(&stack, next);
		}
	}
	while (finished.count)
		array_push(&code->order, finished.items[--finished.count]);
}

bool code_read(struct image *image, const struct symbol *symbol, struct code *code)
{
	_cleanup_(function_freep) struct function *function = NULL;
	_free_ uint32_t *progress = NULL;
	_free_ bool *seen = NULL;

	*code = (struct code){ image, .function = symbol };
	if (symbol->size > MAX_FUNCTION_SIZE ||
	    error_ignore(function_read(image, symbol, &function)))
		return false;
	array_for_each(block, &function->blocks)
		for (uint32_t i = block->first; i < block->end; i++)
			array_push(&code->ops, op_of(function, block, &function->insns.items[i]));
	code->blocks = function->blocks;
	function->blocks = (struct block_list){};
	code->entry = &code->blocks.items[function->entry];

	seen = xcalloc(code->blocks.count, sizeof(*seen));
	progress = xcalloc(code->blocks.count, sizeof(*progress));
	order_from(code, function->entry, seen, progress);
	for (uint32_t i = 0; i < code->blocks.count; i++)
		if (!seen[i] && !code->blocks.items[i].padding)
			order_from(code, i, seen, progress);
	return true;
}

void code_free(struct code *code)
{
	array_free(&code->ops);
	block_list_free(&code->blocks);
	array_free(&code->order);
}
