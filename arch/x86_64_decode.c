#include "symbols/code/insn.h"

#include <inttypes.h>
#include <string.h>

#include "symbols/elf/image_private.h"
#include "symbols/kernel/kallsyms.h"

#define LONGEST_INSN 15
#define ALL_REGISTERS 0xffffU
/* Code is read in windows, since each read of the running kernel is a system call. */
#define WINDOW_SIZE 1024

struct decoder {
	struct image *image;
	csh handle;
	cs_insn *scratch;
	struct site window_start;
	size_t window_size;
	uint8_t window[WINDOW_SIZE];
};

struct error *decoder_new(struct image *image, struct decoder **decoder)
{
	csh handle;
	cs_err status = cs_open(CS_ARCH_X86, CS_MODE_64, &handle);

	if (status)
		return error_new(ERROR_UNSUPPORTED, "capstone cannot decode x86-64: %s",
				 cs_strerror(status));
	cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON);
	*decoder = xcalloc(1, sizeof(**decoder));
	(*decoder)->image = image;
	(*decoder)->handle = handle;
	(*decoder)->scratch = cs_malloc(handle);
	return NULL;
}

void decoder_free(struct decoder *decoder)
{
	if (!decoder)
		return;
	cs_free(decoder->scratch, 1);
	cs_close(&decoder->handle);
	free(decoder);
}

csh decoder_handle(const struct decoder *decoder)
{
	return decoder->handle;
}

static const uint8_t *code_at(struct decoder *decoder, struct site site, size_t *size)
{
	uint64_t offset = site.offset - decoder->window_start.offset;

	if (site.section != decoder->window_start.section || offset > decoder->window_size ||
	    offset + LONGEST_INSN > decoder->window_size) {
		decoder->window_start = site;
		decoder->window_size =
			image_read(decoder->image, site, decoder->window, WINDOW_SIZE);
		offset = 0;
	}
	*size = decoder->window_size - offset;
	return decoder->window + offset;
}

static enum insn_flow flow_of(const struct decoder *decoder, const cs_insn *detail)
{
	switch (detail->id) {
	case X86_INS_CALL:
	case X86_INS_LCALL:
		return FLOW_CALL;
	case X86_INS_JMP:
	case X86_INS_LJMP:
		return FLOW_JUMP;
	case X86_INS_LOOP:
	case X86_INS_LOOPE:
	case X86_INS_LOOPNE:
		return FLOW_BRANCH;
	case X86_INS_INT3:
	case X86_INS_UD2:
	case X86_INS_UD2B:
	case X86_INS_HLT:
		return FLOW_TRAP;
	default:
		break;
	}
	if (cs_insn_group(decoder->handle, detail, CS_GRP_RET) ||
	    cs_insn_group(decoder->handle, detail, CS_GRP_IRET))
		return FLOW_RETURN;
	return cs_insn_group(decoder->handle, detail, CS_GRP_JUMP) ? FLOW_BRANCH : FLOW_NEXT;
}

static bool operand_target(const struct insn *insn, struct link_address *target)
{
	const cs_x86 *x86 = &insn->detail->detail->x86;

	for (const cs_x86_op *op = x86->operands; op < x86->operands + x86->op_count; op++) {
		if (op->type == X86_OP_IMM && insn->flow >= FLOW_CALL &&
		    insn->flow <= FLOW_BRANCH) {
			target->value = op->imm;
			return true;
		}
		if (op->type == X86_OP_MEM && op->mem.base == X86_REG_RIP) {
			target->value = insn->detail->address + insn->size + op->mem.disp;
			return true;
		}
	}
	return false;
}

static void name_target(struct image *image, struct insn *insn)
{
	const struct symbol *symbol = image_symbol_at(image, insn->target);

	if (!symbol)
		return;
	insn->target_name = symbol->name;
	insn->target_offset = (int64_t)(insn->target.offset - symbol->site.offset);
}

/*
 * With retbleed=stuff, the kernel makes each call lead to an instruction in the padding before its
 * function: `sarq $5, %gs:call_depth`, with an absolute or a relative address.
 */
static size_t call_thunk_size(struct image *image, struct site target)
{
	const struct symbol *symbol = image_symbol_at(image, target);
	uint8_t code[4];

	if ((symbol && site_equal(symbol->site, target)) ||
	    image_read(image, target, code, sizeof(code)) != sizeof(code))
		return 0;
	return !memcmp(code, "\x65\x48\xc1\x3c", sizeof(code))	 ? 10
	       : !memcmp(code, "\x65\x48\xc1\x3d", sizeof(code)) ? 9
								 : 0;
}

static void name_live_target(struct image *image, struct link_address target, struct insn *insn)
{
	insn->target_name = image->live->name_at(image->module, target, &insn->target_offset);
	if (insn->flow == FLOW_CALL && insn->target_name && name_is_padding(insn->target_name)) {
		insn->target_name += strlen("__pfx_");
		insn->target_offset = 0;
	}
}

static void find_target(struct image *image, struct insn *insn)
{
	const struct relocation *relocation = image_relocation_in(image, insn->site, insn->size);
	struct link_address target;

	if (relocation) {
		uint64_t distance = relocation->addend;

		if (relocation->relative) /* the processor counts from the instruction's end */
			distance += insn->site.offset + insn->size - relocation->offset;
		insn->target_name = relocation->import;
		insn->target_offset = (int64_t)distance;
		if (!relocation->import) {
			insn->target = site_add(relocation->target, distance);
			name_target(image, insn);
		}
	} else if (operand_target(insn, &target)) {
		if (image_site_at(image, target, &insn->target)) {
			if (image->live && insn->flow == FLOW_CALL && !insn->site.section->bytes)
				insn->target = site_add(insn->target,
							call_thunk_size(image, insn->target));
			name_target(image, insn);
		}
		if (!insn->target_name && image->live)
			name_live_target(image, target, insn);
	}
}

static size_t operand_length(const uint8_t *modrm)
{
	unsigned int mode = modrm[0] >> 6, base = modrm[0] & 7;
	bool has_index = mode != 3 && base == 4;

	if (has_index)
		base = modrm[1] & 7;
	return 1 + has_index + (mode == 1 ? 1 : mode == 2 || (!mode && base == 5) ? 4 : 0);
}

/* Which table of opcodes it uses. */
static size_t vector_map(const uint8_t *bytes)
{
	return bytes[0] == 0xc5 ? 1 : bytes[1] & (bytes[0] == 0x62 ? 0x07 : 0x1f);
}

size_t vector_insn_length(const uint8_t *code, size_t size, uint8_t *opcode)
{
	uint8_t bytes[LONGEST_INSN] = {};
	size_t length, map;

	memcpy(bytes, code, size < sizeof(bytes) ? size : sizeof(bytes));
	length = bytes[0] == 0xc5 ? 2 : bytes[0] == 0xc4 ? 3 : bytes[0] == 0x62 ? 4 : 0;
	map = vector_map(bytes);
	if (!length || !map || map == 4 || map > 6)
		return 0;
	*opcode = bytes[length++];
	if (map != 1 || *opcode != 0x77) /* vzeroupper has no operands */
		length += operand_length(bytes + length);
	length += map == 3 || (map == 1 && ((*opcode >= 0x70 && *opcode <= 0x73) ||
					    (*opcode >= 0xc2 && *opcode <= 0xc6)));
	return length <= size ? length : 0;
}

static int8_t register_number(unsigned int name)
{
#define WIDTHS(number, full, half, quarter, low)                          \
	[X86_REG_##full] = (number) + 1, [X86_REG_##half] = (number) + 1, \
	[X86_REG_##quarter] = (number) + 1, [X86_REG_##low] = (number) + 1
#define NUMBERED(number) WIDTHS(number, R##number, R##number##D, R##number##W, R##number##B)
	static const int8_t numbers[X86_REG_ENDING] = {
		WIDTHS(0, RAX, EAX, AX, AL),
		WIDTHS(1, RDX, EDX, DX, DL),
		WIDTHS(2, RCX, ECX, CX, CL),
		WIDTHS(3, RBX, EBX, BX, BL),
		WIDTHS(4, RSI, ESI, SI, SIL),
		WIDTHS(5, RDI, EDI, DI, DIL),
		WIDTHS(6, RBP, EBP, BP, BPL),
		WIDTHS(7, RSP, ESP, SP, SPL),
		NUMBERED(8),
		NUMBERED(9),
		NUMBERED(10),
		NUMBERED(11),
		NUMBERED(12),
		NUMBERED(13),
		NUMBERED(14),
		NUMBERED(15),
		[X86_REG_AH] = 1,
		[X86_REG_DH] = 2,
		[X86_REG_CH] = 3,
		[X86_REG_BH] = 4,
	};

	return (int8_t)(name < ARRAY_SIZE(numbers) ? numbers[name] - 1 : NO_REGISTER);
}

/* Whether it is a constant, plain memory, or a general register from its lowest byte on. */
static bool is_plain(const cs_x86_op *op)
{
	if (op->type == X86_OP_MEM)
		return !op->mem.segment;
	return op->type == X86_OP_IMM ||
	       (register_number(op->reg) != NO_REGISTER && op->reg != X86_REG_AH &&
		op->reg != X86_REG_BH && op->reg != X86_REG_CH && op->reg != X86_REG_DH);
}

static enum insn_effect effect_of(const cs_insn *detail)
{
	const cs_x86 *x86 = &detail->detail->x86;
	bool to_memory = x86->operands[0].type == X86_OP_MEM;
	bool from_memory = x86->operands[1].type == X86_OP_MEM;

	if (detail->id == X86_INS_NOP || detail->id == X86_INS_ENDBR64)
		return EFFECT_NONE;
	for (int i = 0; i < x86->op_count; i++)
		if (!is_plain(&x86->operands[i]))
			return EFFECT_OTHER;
	switch (detail->id) {
	case X86_INS_MOV:
	case X86_INS_MOVABS:
	case X86_INS_MOVZX:
	case X86_INS_MOVSX:
	case X86_INS_MOVSXD:
		return to_memory ? EFFECT_STORE : from_memory ? EFFECT_LOAD : EFFECT_COPY;
	case X86_INS_LEA:
		return EFFECT_ADDRESS;
	case X86_INS_ADD:
		return to_memory || from_memory ? EFFECT_OTHER : EFFECT_ADD;
	case X86_INS_SUB:
		return !to_memory && x86->operands[1].type == X86_OP_IMM ? EFFECT_ADD
									 : EFFECT_OTHER;
	case X86_INS_CMP:
		return EFFECT_COMPARE;
	case X86_INS_PUSH:
		return EFFECT_PUSH;
	case X86_INS_POP:
		return EFFECT_POP;
	default:
		return EFFECT_OTHER;
	}
}

static void describe_operands(struct insn *insn)
{
	const cs_x86 *x86 = &insn->detail->detail->x86;
	bool only_reads = insn->effect == EFFECT_PUSH || insn->flow != FLOW_NEXT;

	for (int i = 0; i < x86->op_count && insn->effect != EFFECT_NONE; i++) {
		const cs_x86_op *op = &x86->operands[i];

		insn->width = op->size;
		if (op->type == X86_OP_IMM)
			insn->constant = insn->detail->id == X86_INS_SUB
						 ? (int64_t) - (uint64_t)op->imm
						 : op->imm;
		else if (op->type == X86_OP_REG && (i || only_reads))
			insn->source = register_number(op->reg);
		else if (op->type == X86_OP_REG)
			insn->reg = register_number(op->reg);
		else /* capstone takes some stores for reads */
			insn->memory = (struct insn_memory){
				op->mem.disp,
				register_number(op->mem.base),
				register_number(op->mem.index),
				op->mem.scale,
				op->size,
				.present = true,
				.written = !i && !only_reads && insn->detail->id != X86_INS_CMP &&
					   insn->detail->id != X86_INS_TEST,
			};
	}
	if (insn->flow >= FLOW_CALL && insn->flow <= FLOW_BRANCH)
		insn->indirect = x86->operands[0].type != X86_OP_IMM ||
				 str_starts(insn->target_name ?: "", "__x86_indirect_");
}

static uint32_t register_bits(const uint16_t *names, size_t count)
{
	uint32_t bits = 0;

	for (size_t i = 0; i < count; i++)
		if (register_number(names[i]) != NO_REGISTER)
			bits |= 1U << register_number(names[i]);
	return bits;
}

#define REGISTER_BITS(...)                               \
	register_bits((const uint16_t[]){ __VA_ARGS__ }, \
		      ARRAY_SIZE(((const uint16_t[]){ __VA_ARGS__ })))

/* Such as xor of a register with itself. */
static bool ignores_old_value(const cs_insn *detail)
{
	const cs_x86_op *first = &detail->detail->x86.operands[0], *second = first + 1;

	if (detail->detail->x86.op_count != 2 || first->type != X86_OP_REG)
		return false;
	if (second->type == X86_OP_REG)
		return first->reg == second->reg &&
		       (detail->id == X86_INS_XOR || detail->id == X86_INS_SUB ||
			detail->id == X86_INS_SBB);
	return second->type == X86_OP_IMM &&
	       ((detail->id == X86_INS_AND && !second->imm) ||
		(detail->id == X86_INS_OR &&
		 (second->imm == -1 || (first->size == 4 && second->imm == UINT32_MAX))));
}

static void describe_registers(const struct decoder *decoder, struct insn *insn)
{
	unsigned int id = insn->detail->id;
	uint8_t read_count, write_count;
	cs_regs read, written;

	if (id == X86_INS_NOP)
		return;
	if (cs_regs_access(decoder->handle, insn->detail, read, &read_count, written,
			   &write_count)) {
		insn->reads = insn->writes = ALL_REGISTERS;
		return;
	}
	insn->reads = ignores_old_value(insn->detail) ? 0 : register_bits(read, read_count);
	/* From here on is what capstone has wrong or leaves out. */
	insn->writes = id == X86_INS_TEST ? 0 : register_bits(written, write_count);
	if (id == X86_INS_CMPXCHG)
		insn->writes |= REGISTER_BITS(X86_REG_RAX);
	if (id == X86_INS_SYSCALL) {
		insn->writes |= REGISTER_BITS(X86_REG_RAX, X86_REG_RCX, X86_REG_R11);
		insn->reads |= REGISTER_BITS(X86_REG_RAX, X86_REG_RDI, X86_REG_RSI, X86_REG_RDX,
					     X86_REG_R10, X86_REG_R8, X86_REG_R9);
	}
}

static struct insn blank_insn(struct site site, size_t size)
{
	return (struct insn){ .site = site,
			      .size = size,
			      .reg = NO_REGISTER,
			      .source = NO_REGISTER,
			      .memory = { .base = NO_REGISTER, .index = NO_REGISTER } };
}

bool decoder_read(struct decoder *decoder, struct site site, struct insn *insn)
{
	uint64_t address = site_link(site).value;
	size_t size;
	const uint8_t *code = code_at(decoder, site, &size);

	if (!size || !cs_disasm_iter(decoder->handle, &code, &size, &address, decoder->scratch))
		return false;
	*insn = blank_insn(site, decoder->scratch->size);
	insn->detail = decoder->scratch;
	insn->flow = flow_of(decoder, insn->detail);
	insn->effect = effect_of(insn->detail);
	describe_registers(decoder, insn);
	find_target(decoder->image, insn);
	describe_operands(insn);
	if (insn->flow == FLOW_JUMP && insn->target_name &&
	    str_ends(insn->target_name, "return_thunk"))
		insn->flow = FLOW_RETURN;
	return true;
}

/* capstone also lacks newer members of a few groups: rdpkru, serialize, rdssp, tpause, rdpid. */
static size_t system_insn_length(const uint8_t *code, size_t size)
{
	uint8_t bytes[LONGEST_INSN] = {};
	size_t at = 0;

	memcpy(bytes, code, size < sizeof(bytes) ? size : sizeof(bytes));
	at += bytes[at] == 0x66 || bytes[at] == 0xf2 || bytes[at] == 0xf3;
	at += (bytes[at] & 0xf0) == 0x40;
	if (bytes[at++] != 0x0f || !bytes[at] || !strchr("\x01\x1e\xae\xc7", bytes[at++]))
		return 0;
	at += operand_length(bytes + at);
	return at <= size ? at : 0;
}

bool decoder_read_any(struct decoder *decoder, struct site site, struct insn *insn)
{
	size_t size;
	const uint8_t *code = code_at(decoder, site, &size);
	uint8_t opcode;
	size_t length = size ? vector_insn_length(code, size, &opcode) : 0;

	if (decoder_read(decoder, site, insn) && (!length || length == insn->size))
		return true;
	length = length ?: system_insn_length(code, size);
	*insn = blank_insn(site, length);
	insn->reads = ALL_REGISTERS;
	insn->writes = ALL_REGISTERS & ~REGISTER_BITS(X86_REG_RSP);
	return length;
}

struct error *image_decoder(struct image *image, struct decoder **decoder)
{
	if (!image->decoder)
		TRY(decoder_new(image, &image->decoder));
	*decoder = image->decoder;
	return NULL;
}

bool insn_branches_if_above(struct image *image, const struct insn *insn)
{
	struct decoder *decoder = NULL;
	struct insn again;

	return !error_ignore(image_decoder(image, &decoder)) &&
	       decoder_read(decoder, insn->site, &again) && again.detail->id == X86_INS_JA;
}

int insn_first_argument(void)
{
	return register_number(X86_REG_RDI);
}

bool insn_in_frame(const struct insn *insn, bool has_frame_pointer)
{
	return insn->memory.base == register_number(X86_REG_RSP) ||
	       (has_frame_pointer && insn->memory.base == register_number(X86_REG_RBP));
}

bool insn_only_moves_frame(const struct insn *insn)
{
	int8_t frame = register_number(X86_REG_RBP), stack = register_number(X86_REG_RSP);

	return (insn->effect == EFFECT_PUSH && insn->source == frame) ||
	       (insn->effect == EFFECT_POP && insn->reg == frame) ||
	       (insn->effect == EFFECT_COPY && insn->reg == frame && insn->source == stack);
}

void insn_scan_jumps(struct image *image, const struct section *section, jump_visitor *visit,
		     void *context)
{
	const uint8_t *code = section->bytes;

	for (uint64_t at = 0; at + 2 <= section->size; at++) {
		uint64_t end = at + 2;
		int32_t distance = (int32_t)(code[at + 1] ^ 0x80) - 0x80;
		struct site to;

		if (code[at] == 0xe9 || (code[at] == 0x0f && (code[at + 1] & 0xf0) == 0x80)) {
			end = at + (code[at] == 0xe9 ? 5 : 6);
			if (end > section->size)
				continue;
			memcpy(&distance, code + end - sizeof(distance), sizeof(distance));
		} else if (code[at] != 0xeb && (code[at] & 0xf0) != 0x70) {
			continue;
		}
		if (image_site_at(image,
				  (struct link_address){ section->link_start + end + distance },
				  &to) &&
		    to.section->executable)
			visit(context, (struct site){ section, at }, to);
	}
}

struct error *insn_check_boundary(struct image *image, const struct symbol *function,
				  uint64_t offset)
{
	_cleanup_(decoder_freep) struct decoder *decoder = NULL;
	uint64_t at = 0, previous = 0;
	struct insn insn;
	struct error *err;

	if (!offset)
		return NULL;
	TRY(decoder_new(image, &decoder));
	for (; at < offset; previous = at, at += insn.size) {
		if (!decoder_read_any(decoder, site_add(function->site, at), &insn))
			return error_new(ERROR_UNSUPPORTED,
					 "the instruction at %s+%" PRIu64 " cannot be decoded",
					 function->name, at);
	}
	if (at == offset)
		return NULL;
	err = error_failed("%s+%" PRIu64 " is inside an instruction", function->name, offset);
	if (function->size && at >= function->size)
		return error_hint(err, "the nearest one starts at +%" PRIu64 " (0x%" PRIx64 ")",
				  previous, previous);
	return error_hint(err,
			  "the nearest ones start at +%" PRIu64 " (0x%" PRIx64 ") and +%" PRIu64
			  " (0x%" PRIx64 ")",
			  previous, previous, at, at);
}

bool insn_is_landing_pad(struct image *image, struct site site)
{
	static const char *const pads[] = {
		"\xf3\x0f\x1e\xfa", /* endbr64 */
		"\x66\x0f\x1f\x00", /* sealed: a nop */
		"\x0f\x1f\x40\xd6", /* sealed, on newer kernels */
	};
	uint8_t code[4];

	if (image_read(image, site, code, sizeof(code)) != sizeof(code))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(pads); i++)
		if (!memcmp(code, pads[i], sizeof(code)))
			return true;
	return false;
}
