#include "symbols/user_code.h"

#include <inttypes.h>
#include <string.h>

#include "symbols/function.h"
#include "symbols/insn.h"
#include "symbols/program.h"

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

static bool is_jump(const struct insn *insn)
{
	return insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH;
}

static bool is_direct(const struct insn *insn)
{
	return insn->target.section && insn->detail->detail->x86.operands[0].type == X86_OP_IMM;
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

/* Whether the code at @offset calls the runtime, and then jumps to the function's start. */
static bool restarts(struct image *image, const struct symbol *function, uint64_t offset)
{
	_cursor_ struct cursor cursor = cursor_at(image, function, offset);
	bool called = false;

	while (advance(&cursor) && (cursor.insn.flow == FLOW_NEXT || cursor.insn.flow == FLOW_CALL))
		called |= cursor.insn.flow == FLOW_CALL;
	return called && cursor.insn.flow == FLOW_JUMP &&
	       site_equal(cursor.insn.target, function->site);
}

uint64_t code_after_stack_check(struct image *image, const struct symbol *function)
{
	_cursor_ struct cursor cursor = cursor_at(image, function, 0);
	const struct insn *insn = &cursor.insn;
	uint64_t after = 0;

	for (int i = 0; i < STACK_CHECK_INSNS && advance(&cursor); i++) {
		if (insn->flow == FLOW_NEXT)
			continue;
		if (insn->flow != FLOW_BRANCH || insn->target.section != function->site.section ||
		    !restarts(image, function, insn->target.offset - function->site.offset))
			break;
		after = cursor.next;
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

void code_tail_calls(struct image *image, const struct symbol *function,
		     struct offset_list *targets)
{
	_cursor_ struct cursor cursor = cursor_at(image, function, 0);
	const struct insn *insn = &cursor.insn;

	while (function->size && advance(&cursor))
		if (is_jump(insn) && insn->target.section &&
		    site_link(insn->target).value - site_link(function->site).value >=
			    function->size)
			array_push(targets, site_link(insn->target).value);
}

struct exit_search {
	struct image *image;
	struct symbol_list pieces; /* the function, and the .cold parts that it jumps to */
	struct offset_list *exits;
};

static bool stays_inside(struct exit_search *search, struct site target)
{
	const struct symbol *symbol = image_symbol_at(search->image, target);

	array_for_each(piece, &search->pieces)
		if (target.section == (*piece)->site.section &&
		    target.offset - (*piece)->site.offset < (*piece)->size)
			return true;
	if (!symbol || symbol_role(symbol->name) != ROLE_COLD)
		return false;
	array_push(&search->pieces, symbol);
	return true;
}

static bool add_exits(struct exit_search *search, const struct symbol *piece)
{
	_cursor_ struct cursor cursor = cursor_at(search->image, piece, 0);
	const struct insn *insn = &cursor.insn;
	bool frame_is_gone = true, table_was_read = false;
	uint64_t offset;

	while (advance(&cursor)) {
		unsigned int id = insn->detail ? insn->detail->id : X86_INS_INVALID;
		bool leaves = insn->flow == FLOW_RETURN;

		if (is_jump(insn) && is_direct(insn))
			leaves = !stays_inside(search, insn->target);
		else if (is_jump(insn) && !table_was_read)
			leaves = true;
		/* Without its name, a .cold piece looks like a function, but has the frame. */
		if (leaves && is_jump(insn) && (insn->flow == FLOW_BRANCH || !frame_is_gone))
			return false;
		if (leaves && !program_file_offset(search->image, insn->site, PF_X, &offset))
			return false;
		if (leaves)
			array_push(search->exits, offset);
		table_was_read = id == X86_INS_MOVSXD || (table_was_read && id == X86_INS_ADD);
		if (id == X86_INS_PUSH || id == X86_INS_CALL)
			frame_is_gone = false;
		else if (id == X86_INS_POP || id == X86_INS_LEAVE ||
			 (id == X86_INS_ADD && str_starts(insn->detail->op_str, "rsp,")))
			frame_is_gone = true;
	}
	return !cursor.failed && piece->size;
}

bool code_find_exits(struct image *image, const struct symbol *function, struct offset_list *exits)
{
	struct exit_search search = { .image = image, .exits = exits };
	bool known = true;

	array_push(&search.pieces, function);
	for (size_t i = 0; known && i < search.pieces.count; i++)
		known = add_exits(&search, search.pieces.items[i]);
	array_free(&search.pieces);
	return known && exits->count;
}
