#include "symbols/insn.h"

#include <inttypes.h>
#include <string.h>

#include "symbols/image_private.h"

#define LONGEST_INSN 15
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
		if (image_site_at(image, target, &insn->target))
			name_target(image, insn);
		if (!insn->target_name && image->live)
			insn->target_name =
				image->live->name_at(image->module, target, &insn->target_offset);
	}
}

bool decoder_read(struct decoder *decoder, struct site site, struct insn *insn)
{
	uint64_t address = site_link(site).value;
	size_t size;
	const uint8_t *code = code_at(decoder, site, &size);

	if (!size || !cs_disasm_iter(decoder->handle, &code, &size, &address, decoder->scratch))
		return false;
	*insn = (struct insn){
		.site = site,
		.size = decoder->scratch->size,
		.flow = flow_of(decoder, decoder->scratch),
		.detail = decoder->scratch,
	};
	find_target(decoder->image, insn);
	if (insn->flow == FLOW_JUMP && insn->target_name &&
	    str_ends(insn->target_name, "return_thunk"))
		insn->flow = FLOW_RETURN;
	return true;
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
		if (!decoder_read(decoder, site_add(function->site, at), &insn))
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
