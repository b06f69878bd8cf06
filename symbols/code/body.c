#include "symbols/code/body.h"

#include <string.h>
#include <sys/param.h>

#include "symbols/code/patched.h"

#define STATIC_CALL_SIZE 5

struct error *body_reader_open(struct body_reader *reader, struct image *image)
{
	*reader = (struct body_reader){ .image = image };
	return decoder_new(image, &reader->decoder);
}

void body_reader_close(struct body_reader *reader)
{
	decoder_free(reader->decoder);
}

/* In a file it calls a trampoline. In memory, the usual ones call the scheduler or clear %eax. */
static bool is_static_call(const struct insn *insn)
{
	const char *name = insn->target_name ?: "";

	if (insn->detail->id == X86_INS_XOR)
		return insn->size == STATIC_CALL_SIZE && insn->detail->bytes[0] == X86_PREFIX_CS;
	return insn->flow == FLOW_CALL &&
	       (str_starts(name, "__SCT__") || str_equal(name, "__cond_resched"));
}

static enum shape shape_of(const struct insn *insn)
{
	const cs_x86 *x86 = &insn->detail->detail->x86;
	const cs_x86_op *first = &x86->operands[0], *second = &x86->operands[1];
	bool memory = x86->op_count && first->type == X86_OP_MEM;

	if (is_static_call(insn))
		return SHAPE_PATCHED_CALL;
	switch (insn->detail->id) {
	case X86_INS_NOP:
		return SHAPE_NOP;
	case X86_INS_JE:
		return SHAPE_IF_ZERO;
	case X86_INS_JNE:
		return SHAPE_IF_NOT_ZERO;
	case X86_INS_TEST:
		return str_equal(insn->detail->op_str, "eax, eax") ? SHAPE_TEST_RESULT
								   : SHAPE_OTHER;
	case X86_INS_CALL:
		return memory ? SHAPE_CALL_THROUGH : SHAPE_OTHER;
	case X86_INS_MOV:
		return memory && first->size == 1 && second->type == X86_OP_IMM && !second->imm
			       ? SHAPE_CLEAR_BYTE
			       : SHAPE_OTHER;
	case X86_INS_ADD:
	case X86_INS_SUB:
	case X86_INS_XADD:
		return memory && x86->prefix[0] == X86_PREFIX_LOCK ? SHAPE_LOCKED_ADD : SHAPE_OTHER;
	default:
		return SHAPE_OTHER;
	}
}

static void describe_memory(struct body_reader *reader, const struct insn *insn,
			    struct instruction *into)
{
	const x86_op_mem *memory = &insn->detail->detail->x86.operands[0].mem;
	const struct symbol *symbol;

	if (memory->index || memory->segment) {
		into->shape = SHAPE_OTHER;
	} else if (memory->base && memory->base != X86_REG_RIP) {
		/* A relocated displacement is not in the file's bytes. */
		if (insn->target_name || insn->target.section)
			into->shape = SHAPE_OTHER;
		into->base = cs_reg_name(decoder_handle(reader->decoder), memory->base);
		into->displacement = memory->disp;
	} else if (!memory->base && !insn->target_name &&
		   image_site_at(reader->image, (struct link_address){ memory->disp },
				 &into->target) &&
		   (symbol = image_symbol_at(reader->image, into->target))) {
		into->target_name = symbol->name;
		into->target_offset = (int64_t)(into->target.offset - symbol->site.offset);
	}
}

static struct instruction describe(struct body_reader *reader, const struct insn *insn)
{
	struct instruction described = {
		insn->site,   insn->size,	 insn->flow,	      shape_of(insn),
		insn->target, insn->target_name, insn->target_offset, .base = NULL,
	};

	if (described.shape >= SHAPE_CALL_THROUGH)
		describe_memory(reader, insn, &described);
	if (described.shape == SHAPE_NOP || insn->flow == FLOW_JUMP) {
		const struct site *target = image_jump_label_target(reader->image, insn->site);

		if (insn->flow != FLOW_JUMP)
			described.target = target ? *target : (struct site){};
		else if (target)
			described.shape = SHAPE_LABEL;
	}
	return described;
}

static void add_piece(struct body *body, const struct symbol *piece)
{
	array_for_each(known, &body->pieces)
		if (site_equal((*known)->site, piece->site))
			return;
	array_push(&body->pieces, piece);
}

static bool is_cold_part_of(const struct symbol *piece, const struct symbol *function)
{
	return piece && str_starts(str_after(piece->name, function->name) ?: "", ".cold");
}

/* Without a file, a function seems to go on to the next, over the zeros between sections. */
static bool is_padding(struct image *image, const struct symbol *piece, uint64_t at)
{
	static const uint8_t zeros[16];
	uint8_t bytes[sizeof(zeros)] = {};

	image_read(image, site_add(piece->site, at), bytes, MIN(sizeof(bytes), piece->size - at));
	return !memcmp(bytes, zeros, sizeof(zeros));
}

static void read_piece(struct body_reader *reader, const struct symbol *piece, struct body *body)
{
	struct insn insn;

	body->complete &= piece->size > 0;
	for (uint64_t at = 0; at < piece->size; at += insn.size) {
		const struct instruction *added;
		bool decoded;

		decoded = decoder_read(reader->decoder, site_add(piece->site, at), &insn);
		if (at && !(decoded && insn.detail->bytes[0]) &&
		    is_padding(reader->image, piece, at))
			return;
		if (!decoded) {
			body->complete = false;
			return;
		}
		added = array_push(&body->code, describe(reader, &insn));
		if (added->target.section && added->flow != FLOW_CALL) {
			const struct symbol *other = image_symbol_at(reader->image, added->target);

			if (is_cold_part_of(other, body->function))
				add_piece(body, other);
		}
	}
}

static int compare_instructions(const void *a, const void *b)
{
	return compare_numbers(site_link(((const struct instruction *)a)->site).value,
			       site_link(((const struct instruction *)b)->site).value);
}

void body_read(struct body_reader *reader, const struct symbol *function, struct body *body)
{
	_free_ char *name = xasprintf("%s.cold", function->name);
	const struct symbol *cold = image_unique_symbol(reader->image, name);

	*body = (struct body){ .function = function, .complete = true };
	add_piece(body, function);
	/* Duplicate symbols' pieces are told apart by who jumps to them. */
	if (cold && image_unique_symbol(reader->image, function->name))
		add_piece(body, cold);
	for (size_t i = 0; i < body->pieces.count; i++)
		read_piece(reader, body->pieces.items[i], body);
	if (body->pieces.count > 1)
		array_sort(&body->code, compare_instructions);
}

void body_free(struct body *body)
{
	array_free(&body->pieces);
	array_free(&body->code);
}

const struct instruction *body_at(const struct body *body, struct site site)
{
	const struct instruction key = { .site = site };

	if (!site.section || !body->code.count)
		return NULL;
	return bsearch(&key, body->code.items, body->code.count, sizeof(key), compare_instructions);
}

const struct instruction *body_after(const struct body *body, const struct instruction *insn)
{
	return body_at(body, site_add(insn->site, insn->size));
}

const struct instruction *body_target(const struct body *body, const struct instruction *insn)
{
	bool jumps = insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH;

	return jumps || insn->shape == SHAPE_NOP ? body_at(body, insn->target) : NULL;
}

bool body_exits_at(const struct body *body, const struct instruction *insn)
{
	return insn->flow == FLOW_RETURN ||
	       (insn->flow == FLOW_JUMP && insn->target_name && !body_target(body, insn));
}
