#include "symbols/code/jump_table.h"

#include <sys/param.h>

#include "arch/arch.h"
#include "symbols/elf/reloc.h"

#define ENTRY_LIMIT 65536
/* How many instructions before a jump its table's load, or the check of its index, can be. */
#define REACH 12

static const struct insn *last_writer(const struct function *function, const struct insn *insn,
				      int reg)
{
	for (int steps = 0; reg != NO_REGISTER && steps < REACH && insn-- > function->insns.items;
	     steps++)
		if (insn->writes & 1U << reg)
			return insn;
	return NULL;
}

static const struct insn *page_in(const struct function *function, const struct insn *insn, int reg)
{
	while (insn-- > function->insns.items)
		if (insn->writes & 1U << reg && insn->idiom == IDIOM_PAGE)
			return insn;
	return NULL;
}

/* The address that @insn takes, whole or by adding to a page. */
static bool address_taken(const struct function *function, const struct insn *insn,
			  struct site *site)
{
	const struct insn *page = NULL;

	*site = insn->target;
	if (insn->effect == EFFECT_ADDRESS && site->section)
		return true;
	if (image_arch(function->image)->code->builds_addresses && insn->op.kind == OP_SET &&
	    insn->op.base != NO_REGISTER && insn->op.index == NO_REGISTER)
		page = page_in(function, insn, insn->op.base);
	return page && !insn_has_target(page) &&
	       image_site_at(function->image,
			     (struct link_address){ page->constant + insn->op.displacement }, site);
}

/* The nearest earlier instruction that takes an address into @reg may be far, outside a loop. */
static bool address_in(const struct function *function, const struct insn *insn, int reg,
		       struct site *site)
{
	while (reg != NO_REGISTER && insn-- > function->insns.items)
		if (insn->writes & 1U << reg && address_taken(function, insn, site))
			return true;
	return false;
}

/* @sum adds an entry to the table's own start. */
static bool find_own_distances(const struct function *function, const struct insn *sum,
			       struct jump_table *table)
{
	const struct insn *other = last_writer(function, sum, sum->source);
	bool found = address_in(function, sum,
				other && other->effect == EFFECT_LOAD ? sum->reg : sum->source,
				&table->site);

	*table = (struct jump_table){ table->site, 0, sizeof(int32_t), table->site, 1, true };
	return found;
}

/* @sum adds a scaled entry to the address of some label. */
static bool find_distances(const struct function *function, const struct insn *sum,
			   struct jump_table *table)
{
	const struct insn *load = last_writer(function, sum, sum->memory.index);

	if (!load || load->effect != EFFECT_LOAD || load->memory.size > sizeof(int32_t))
		return false;
	table->entry_size = load->memory.size;
	table->scale = sum->memory.scale;
	table->is_signed = load->sign_extends || sum->sign_extends;
	return address_in(function, sum, sum->memory.base, &table->origin) &&
	       address_in(function, load, load->memory.base, &table->site);
}

/* An entry is either jumped through or loaded first, and is then perhaps added to something. */
static bool find_start(const struct function *function, const struct insn *jump,
		       struct jump_table *table)
{
	const struct insn *use =
		jump->memory.present ? jump : last_writer(function, jump, jump->source);

	*table = (struct jump_table){ .entry_size = sizeof(uint64_t) };
	if (use && use->effect == EFFECT_ADD && use->source != NO_REGISTER)
		return find_own_distances(function, use, table);
	if (use && use->effect == EFFECT_ADDRESS)
		return find_distances(function, use, table);
	if (!use || (use != jump && use->effect != EFFECT_LOAD) ||
	    use->memory.scale != sizeof(uint64_t))
		return false;
	if (use->memory.base != NO_REGISTER)
		return !use->memory.displacement &&
		       address_in(function, use, use->memory.base, &table->site);
	table->site = use->target;
	return use->target.section ||
	       image_site_at(function->image, (struct link_address){ use->memory.displacement },
			     &table->site);
}

/* The branch that lets only a small enough index on to @first; or NULL. */
static const struct insn *find_guard(const struct function *function, const struct insn *first)
{
	if (first > function->insns.items && first[-1].idiom == IDIOM_IF_ABOVE)
		return first - 1;
	return array_find(insn, &function->insns,
			  insn->idiom == IDIOM_UNLESS_ABOVE &&
				  site_equal(insn->target, first->site));
}

/* How many indexes the guard lets through; or 0. */
static uint64_t guarded_count(const struct function *function, const struct insn *guard)
{
	for (int steps = 0; guard && steps < REACH && guard-- > function->insns.items; steps++) {
		if (guard->flow != FLOW_NEXT || guard->effect == EFFECT_OTHER ||
		    guard->effect == EFFECT_ADD)
			break;
		if (guard->effect == EFFECT_COMPARE)
			return guard->source == NO_REGISTER && guard->constant > 0
				       ? guard->constant + 1ULL
				       : 0;
	}
	return 0;
}

/* A table ends with the check of its index, and where the next thing that the code uses starts. */
bool jump_table_find(const struct function *function, const struct insn *first,
		     const struct insn *jump, struct jump_table *table)
{
	uint64_t guarded =
		jump - first <= REACH ? guarded_count(function, find_guard(function, first)) : 0;

	/* Past the end of a table of bytes, nearly anything would pass for an entry. */
	if (!find_start(function, jump, table) || (!guarded && table->entry_size < sizeof(int32_t)))
		return false;
	table->count = MIN(guarded ?: ENTRY_LIMIT, ENTRY_LIMIT);
	array_for_each(other, &function->insns) {
		struct site used = other->target;

		if (!used.section && other->memory.present && other->memory.base == NO_REGISTER)
			image_site_at(function->image,
				      (struct link_address){ other->memory.displacement }, &used);
		if (used.section == table->site.section && used.offset > table->site.offset)
			table->count = MIN(table->count,
					   (used.offset - table->site.offset) / table->entry_size);
	}
	return true;
}

bool jump_table_entry(struct image *image, const struct jump_table *table, uint64_t index,
		      struct site *target)
{
	size_t size = table->entry_size, spare = 64 - 8 * size;
	struct site field = site_add(table->site, index * size);
	const struct relocation *relocation = image_relocation_in(image, field, size);
	uint64_t value = 0;

	if (relocation) {
		*target = site_add(relocation->target,
				   relocation->addend - (table->origin.section ? index * size : 0));
		return target->section;
	}
	if (image_read(image, field, &value, size) != size)
		return false;
	if (table->is_signed)
		value = (int64_t)(value << spare) >> spare;
	if (table->origin.section)
		value = site_link(table->origin).value + value * table->scale;
	return image_site_at(image, (struct link_address){ value }, target);
}
