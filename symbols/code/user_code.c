#include "symbols/code/user_code.h"

#include <inttypes.h>
#include <string.h>

#include "symbols/code/function.h"
#include "symbols/code/insn.h"

#define LONGEST_INSN 15
/* How much is read of a function whose size is not known. */
#define ASSUMED_SIZE 4096
#define STACK_CHECK_INSNS 8
#define PREFIX_LOCK 0xf0

/* Which table of opcodes it uses. */
static size_t vector_map(const uint8_t *bytes)
{
	return bytes[0] == 0xc5 ? 1 : bytes[1] & (bytes[0] == 0x62 ? 0x07 : 0x1f);
}

/* An instruction, and a walk through a function's. capstone does not know all of AVX-512. */
struct cursor {
	struct image *image;
	struct decoder *decoder;
	const struct symbol *function;
	uint64_t at, next;
	struct insn insn; /* a vector instruction has no detail */
	uint8_t bytes[LONGEST_INSN], vector_opcode;
	bool failed;
};

static void cursor_free(struct cursor *cursor)
{
	decoder_free(cursor->decoder);
}

#define _cursor_ _cleanup_(cursor_free)

static struct cursor cursor_at(struct image *image, const struct symbol *function, uint64_t offset)
{
	struct cursor cursor = { .image = image, .function = function, .next = offset };

	cursor.failed = error_ignore(decoder_new(image, &cursor.decoder));
	return cursor;
}

static bool advance(struct cursor *cursor)
{
	struct site site = site_add(cursor->function->site, cursor->next);
	size_t size = image_read(cursor->image, site, cursor->bytes, sizeof(cursor->bytes));

	if (cursor->failed || cursor->next >= (cursor->function->size ?: ASSUMED_SIZE))
		return false;
	cursor->at = cursor->next;
	cursor->insn = (struct insn){
		.site = site,
		.size = vector_insn_length(cursor->bytes, size, &cursor->vector_opcode),
	};
	cursor->failed = !cursor->insn.size && !decoder_read(cursor->decoder, site, &cursor->insn);
	cursor->next += cursor->insn.size;
	return !cursor->failed;
}

struct error *code_check_boundary(struct image *image, const struct symbol *function,
				  uint64_t offset)
{
	_cursor_ struct cursor cursor = {};

	if (!offset)
		return NULL;
	cursor = cursor_at(image, function, 0);
	while (cursor.next < offset && advance(&cursor))
		;
	if (cursor.next == offset && !cursor.failed)
		return NULL;
	return error_failed(cursor.next > offset ? "%s+%" PRIu64 " is inside an instruction"
						 : "%s cannot be decoded as far as +%" PRIu64
						   ", so no instruction is known to start there",
			    function->name, offset);
}

/* The one-byte opcodes that the kernel refuses: invalid ones, traps, and port I/O. */
static bool is_refused_opcode(uint8_t opcode)
{
	static const char refused[] =
		"\x06\x07\x0e\x16\x17\x1e\x1f\x27\x2f\x37\x3f\x60\x61\x62\x6c\x6d\x6e\x6f\x82\x9a"
		"\xcc\xcd\xce\xcf\xd4\xd5\xd6\xe4\xe5\xe6\xe7\xea\xec\xed\xee\xef\xf1\xf4\xfa\xfb";

	return opcode && strchr(refused, opcode);
}

/* It takes a vector opcode for the one-byte one, and would emulate vpcmpeqb (0x74) as je. */
static bool is_mistaken_opcode(uint8_t opcode)
{
	return (opcode >= 0x70 && opcode <= 0x7f) ||
	       (opcode && strchr("\x0f\x90\x9d\xc2\xc3\xca\xcb\xe8\xe9\xeb\xff", opcode));
}

static bool kernel_can_step(const struct cursor *cursor)
{
	const uint8_t *at = cursor->bytes, *last = at + LONGEST_INSN - 2;

	if (!cursor->insn.detail)
		return !is_refused_opcode(cursor->vector_opcode) &&
		       !is_mistaken_opcode(cursor->vector_opcode);
	while (at < last && *at && strchr("\x64\x65\x66\x67\xf2\xf3", *at))
		at++;
	if (*at && strchr("\x26\x2e\x36\x3e\xf0", *at))
		return false;
	at += at < last && (*at & 0xf0) == 0x40;
	return !is_refused_opcode(*at);
}

static bool keeps_registers(const struct cursor *cursor)
{
	const cs_insn *detail = cursor->insn.detail;

	if (!detail) /* all but the conversions and moves to an integer */
		return vector_map(cursor->bytes) == 2 ||
		       !strchr("\x78\x79\x7e", cursor->vector_opcode);
	return detail->id == X86_INS_NOP ||
	       (memchr(cursor->bytes, PREFIX_LOCK, 2) && !strstr(detail->mnemonic, "xadd") &&
		!strstr(detail->mnemonic, "xchg"));
}

struct error *code_find_probeable(struct image *image, const struct symbol *function,
				  uint64_t *offset)
{
	_cursor_ struct cursor cursor = cursor_at(image, function, *offset);
	uint64_t wanted = *offset;

	/* An instruction that capstone does not know is left for the kernel to judge. */
	while (advance(&cursor) && !kernel_can_step(&cursor)) {
		if (!keeps_registers(&cursor) || cursor.next == function->size ||
		    code_has_jump_to(image, function, cursor.next))
			return error_hint(
				error_failed(
					"the kernel cannot probe the instruction at %s+%" PRIu64
					" (%s)",
					function->name, wanted,
					cursor.insn.detail ? cursor.insn.detail->mnemonic : "AVX"),
				"probe another line, or an offset");
		*offset = cursor.next;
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
	     insn && insn - first < STACK_CHECK_INSNS;
	     insn = function_insn_at(function, insn_end(insn))) {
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
	array_for_each(before, &block->predecessors)
		if (block_last(function, &function->blocks.items[*before]) + 1 != insn)
			return true;
	return false;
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
