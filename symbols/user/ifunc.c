/* Follows every path through a resolver, keeping track of which registers hold code addresses. */
#include "symbols/user/ifunc.h"

#include "symbols/code/insn.h"
#include "symbols/user/program.h"
#include "util/map.h"

#define STEP_LIMIT 50000
#define STACK_SLOTS 4
/* With this bit, a value is whatever the function at that address returns. */
#define RESULT_OF (1ULL << 63)
/* With this one, it is only the page of an address. */
#define PAGE_OF (1ULL << 62)

/* A value is a link address of code, or 0 for anything else. */
struct path {
	uint64_t pc;
	uint64_t values[GENERAL_REGISTERS + STACK_SLOTS]; /* the words below the frame pointer */
};

struct walk {
	struct image *image;
	const struct arch *arch;
	struct map seen;
	ARRAY(struct path) pending;
	struct site_list *found;
};

static void walk_free(struct walk *walk)
{
	map_free(&walk->seen);
	array_free(&walk->pending);
}

static uint64_t *register_home(struct path *path, int reg)
{
	return reg == NO_REGISTER ? NULL : &path->values[reg];
}

static uint64_t *memory_home(struct path *path, const struct insn_memory *memory)
{
	if (!memory->by_frame_pointer || memory->index != NO_REGISTER ||
	    memory->displacement >= 0 || memory->displacement < -8L * STACK_SLOTS)
		return NULL;
	return &path->values[GENERAL_REGISTERS + (-memory->displacement - 1) / 8];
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
	bool loads = insn->memory.present && !insn->memory.written;
	const uint64_t *home =
		loads ? memory_home(path, &insn->memory) : register_home(path, insn->source);
	struct link_address loaded;

	if (insn->effect == EFFECT_ADDRESS)
		return insn->target.section ? if_code(walk, site_link(insn->target)) : 0;
	if (!loads && !home && image_file(walk->image)->header.e_type == ET_EXEC)
		return if_code(walk, (struct link_address){ insn->constant });
	if (insn->target.section && program_got_value(walk->image, insn->target, &loaded))
		return if_code(walk, loaded);
	return home ? *home : 0;
}

static void forget(struct path *path, uint32_t registers)
{
	for (int reg = 0; reg < GENERAL_REGISTERS; reg++)
		if (registers & 1U << reg)
			path->values[reg] = 0;
}

/* For an instruction that adds to a page, or loads from the GOT in one. */
static uint64_t value_in_page(const struct walk *walk, uint64_t page, const struct insn *insn)
{
	struct link_address address = { (page & ~PAGE_OF) + insn->op.displacement };
	struct site slot;

	if (insn->op.kind == OP_LOAD && !(image_site_at(walk->image, address, &slot) &&
					  program_got_value(walk->image, slot, &address)))
		return 0;
	return if_code(walk, address);
}

/* Returns whether the instruction is a step in building an address. */
static bool build_address(const struct walk *walk, struct path *path, const struct insn *insn)
{
	const uint64_t *base = register_home(path, insn->op.base);

	if (insn->idiom == IDIOM_PAGE && insn->reg != NO_REGISTER)
		path->values[insn->reg] = insn->constant | PAGE_OF;
	else if (base && *base & PAGE_OF && insn->effect != EFFECT_COPY && !insn->op.is_pair &&
		 insn->op.index == NO_REGISTER &&
		 (insn->op.kind == OP_SET || insn->op.kind == OP_LOAD))
		path->values[insn->reg] = value_in_page(walk, *base, insn);
	else
		return false;
	return true;
}

static void execute(struct walk *walk, struct path *path, const struct insn *insn)
{
	uint64_t *home = insn->memory.written ? memory_home(path, &insn->memory)
					      : register_home(path, insn->reg);
	bool is_choice = insn->op.kind == OP_SELECT;

	if (build_address(walk, path, insn))
		return;
	if (is_choice) {
		struct path *other = array_push(&walk->pending, *path);

		if (insn->op.second != NO_REGISTER)
			other->values[insn->reg] = path->values[insn->op.second];
	}
	if (home && (is_choice || (insn->effect >= EFFECT_COPY && insn->effect <= EFFECT_STORE))) {
		uint64_t value = source_value(walk, path, insn);

		forget(path, insn->writes);
		*home = value;
		return;
	}
	if (home && insn->memory.written)
		*home = 0;
	forget(path, insn->writes);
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
	if (array_any(known, walk->found, site_equal(*known, site)))
		return NULL;
	array_push(walk->found, site);
	return NULL;
}

static uint64_t direct_target(const struct insn *insn)
{
	return insn->target.section && !insn->indirect ? site_link(insn->target).value : 0;
}

/* Runs one instruction, and queues the paths that lead on from it. */
static struct error *step(struct walk *walk, struct path path)
{
	uint64_t *result = &path.values[walk->arch->results[0]];
	struct insn insn;
	struct site site;

	if (!image_site_at(walk->image, (struct link_address){ path.pc }, &site) ||
	    !insn_read(walk->image, site, &insn))
		return error_failed("its code cannot be decoded");
	path.pc += insn.size;
	switch (insn.flow) {
	case FLOW_RETURN:
		return note_result(walk, *result);
	case FLOW_TRAP:
		return NULL;
	case FLOW_CALL:
		/* Nothing follows a call that never returns, but padding or the next function. */
		if (image_symbol_at(walk->image, site) !=
		    image_symbol_at(walk->image, site_add(site, insn.size)))
			return NULL;
		forget(&path, ~walk->arch->callee_saved);
		*result = direct_target(&insn) ? direct_target(&insn) | RESULT_OF : 0;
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
				    struct site_list *implementations)
{
	_cleanup_(walk_free) struct walk walk = { image, image_arch(image),
						  .found = implementations };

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
