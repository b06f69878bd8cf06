/* Follows every path through a resolver, keeping track of which registers hold code addresses. */
#include "symbols/user/ifunc.h"

#include <string.h>

#include "symbols/code/insn.h"
#include "symbols/user/program.h"
#include "util/map.h"

#define STEP_LIMIT 50000
#define STACK_SLOTS 4
/* With this bit, a value is whatever the function at that address returns. */
#define RESULT_OF (1ULL << 63)

enum {
	RAX,
	RCX,
	RDX,
	RSI,
	RDI,
	R8,
	R9,
	R10,
	R11,
	FIRST_PRESERVED,
	REGISTER_COUNT = 15
};

/* A value is a link address of code, or 0 for anything else. */
struct path {
	uint64_t pc;
	uint64_t values[REGISTER_COUNT + STACK_SLOTS]; /* then -8(%rbp), -16(%rbp) and so on */
};

struct walk {
	struct image *image;
	struct decoder *decoder;
	struct map seen;
	struct {
		ARRAY_OF(struct path);
	} pending;
	struct implementation_list *found;
};

static void walk_free(struct walk *walk)
{
	decoder_free(walk->decoder);
	map_free(&walk->seen);
	array_free(&walk->pending);
}

static uint64_t *register_value(struct path *path, unsigned int name)
{
	static const x86_reg names[REGISTER_COUNT][4] = {
#define NAMED(r) { X86_REG_R##r##X, X86_REG_E##r##X, X86_REG_##r##X, X86_REG_##r##L }
#define POINTER(r)                                                      \
	{                                                               \
		X86_REG_R##r, X86_REG_E##r, X86_REG_##r, X86_REG_##r##L \
	}
#define NUMBERED(r)                                                             \
	{                                                                       \
		X86_REG_R##r, X86_REG_R##r##D, X86_REG_R##r##W, X86_REG_R##r##B \
	}
		NAMED(A),    NAMED(C),	   NAMED(D),	 POINTER(SI),  POINTER(DI),
		NUMBERED(8), NUMBERED(9),  NUMBERED(10), NUMBERED(11), NAMED(B),
		POINTER(BP), NUMBERED(12), NUMBERED(13), NUMBERED(14), NUMBERED(15),
	};

	for (size_t i = 0; i < REGISTER_COUNT; i++)
		for (size_t width = 0; width < ARRAY_SIZE(names[i]); width++)
			if (names[i][width] == name)
				return &path->values[i];
	return NULL;
}

static uint64_t *operand_home(struct path *path, const cs_x86_op *operand)
{
	if (operand->type == X86_OP_REG)
		return register_value(path, operand->reg);
	if (operand->type != X86_OP_MEM || operand->mem.base != X86_REG_RBP || operand->mem.index ||
	    operand->mem.disp >= 0 || operand->mem.disp < -8L * STACK_SLOTS)
		return NULL;
	return &path->values[REGISTER_COUNT + (-operand->mem.disp - 1) / 8];
}

static uint64_t if_code(const struct walk *walk, struct link_address address)
{
	struct site site;

	return image_site_at(walk->image, address, &site) && site.section->executable
		       ? address.value
		       : 0;
}

static uint64_t source_value(const struct walk *walk, struct path *path, const struct insn *insn)
{
	const cs_x86_op *source = &insn->detail->detail->x86.operands[1];
	const uint64_t *home = operand_home(path, source);
	struct link_address loaded;

	if (insn->detail->id == X86_INS_LEA)
		return insn->target.section ? if_code(walk, site_link(insn->target)) : 0;
	if (source->type == X86_OP_IMM && image_file(walk->image)->header.e_type == ET_EXEC)
		return if_code(walk, (struct link_address){ source->imm });
	if (insn->target.section && program_got_value(walk->image, insn->target, &loaded))
		return if_code(walk, loaded);
	return home ? *home : 0;
}

static void execute(struct walk *walk, struct path *path, const struct insn *insn)
{
	const cs_x86 *x86 = &insn->detail->detail->x86;
	uint64_t *home = x86->op_count ? operand_home(path, &x86->operands[0]) : NULL;
	bool is_choice = str_starts(insn->detail->mnemonic, "cmov");
	unsigned int id = insn->detail->id;
	uint8_t read_count, written_count;
	cs_regs read, written;

	if (is_choice)
		array_push(&walk->pending, *path);
	if (home && (is_choice || id == X86_INS_MOV || id == X86_INS_MOVABS || id == X86_INS_LEA)) {
		*home = source_value(walk, path, insn);
		return;
	}
	if (home && x86->operands[0].access & CS_AC_WRITE && id != X86_INS_TEST)
		*home = 0;
	if (id == X86_INS_TEST || cs_regs_access(decoder_handle(walk->decoder), insn->detail, read,
						 &read_count, written, &written_count))
		return;
	for (size_t i = 0; i < written_count; i++) {
		home = register_value(path, written[i]);
		if (home)
			*home = 0;
	}
}

static struct error *note_result(struct walk *walk, uint64_t value)
{
	struct site site;

	if (value & RESULT_OF) {
		array_push(&walk->pending, (struct path){ .pc = value & ~RESULT_OF });
		return NULL;
	}
	if (!value || !image_site_at(walk->image, (struct link_address){ value }, &site))
		return error_failed("it can return an address that is only known at run time");
	array_for_each(known, walk->found)
		if (site_equal(*known, site))
			return NULL;
	array_push(walk->found, site);
	return NULL;
}

static uint64_t direct_target(const struct insn *insn)
{
	return insn->target.section && insn->detail->detail->x86.operands[0].type == X86_OP_IMM
		       ? site_link(insn->target).value
		       : 0;
}

/* Runs one instruction, and queues the paths that lead on from it. */
static struct error *step(struct walk *walk, struct path path)
{
	struct insn insn;
	struct site site;

	if (!image_site_at(walk->image, (struct link_address){ path.pc }, &site) ||
	    !decoder_read(walk->decoder, site, &insn))
		return error_failed("its code cannot be decoded");
	path.pc += insn.size;
	switch (insn.flow) {
	case FLOW_RETURN:
		return note_result(walk, path.values[RAX]);
	case FLOW_TRAP:
		return NULL;
	case FLOW_CALL:
		/* Nothing follows a call that never returns, but padding or the next function. */
		if (image_symbol_at(walk->image, site) !=
		    image_symbol_at(walk->image, site_add(site, insn.size)))
			return NULL;
		memset(path.values, 0, FIRST_PRESERVED * sizeof(path.values[0]));
		path.values[RAX] = direct_target(&insn) ? direct_target(&insn) | RESULT_OF : 0;
		break;
	case FLOW_BRANCH:
	case FLOW_JUMP:
		if (insn.flow == FLOW_BRANCH)
			array_push(&walk->pending, path);
		path.pc = direct_target(&insn);
		if (!path.pc)
			return error_failed("it chooses through a table or another library");
		break;
	case FLOW_NEXT:
		execute(walk, &path, &insn);
		break;
	}
	array_push(&walk->pending, path);
	return NULL;
}

struct error *ifunc_implementations(struct image *image, struct site resolver,
				    struct implementation_list *implementations)
{
	_cleanup_(walk_free) struct walk walk = { .image = image, .found = implementations };

	TRY(decoder_new(image, &walk.decoder));
	array_push(&walk.pending, (struct path){ .pc = site_link(resolver).value });
	while (walk.pending.count) {
		struct path path = walk.pending.items[--walk.pending.count];

		if (walk.seen.count > STEP_LIMIT)
			return error_failed("it has too many paths to follow");
		if (map_add(&walk.seen, &path, sizeof(path)))
			TRY(step(&walk, path));
	}
	return implementations->count ? NULL : error_failed("it never returns");
}
