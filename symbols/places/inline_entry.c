#include "symbols/places/inline_entry.h"

#include <dwarf.h>
#include <string.h>

#include "symbols/code/insn.h"
#include "symbols/places/inline_private.h"
#include "util/map.h"

bool copy_covers(const struct inline_copy *copy, const struct insn *insn)
{
	uint64_t address = insn_address(insn);

	return array_any(range, &copy->ranges, address >= range->start && address < range->end);
}

bool any_copy_covers(const struct inline_host *host, const struct insn *insn)
{
	for (size_t i = 0; i < host->count; i++)
		if (copy_covers(&host->copies[i], insn))
			return true;
	return false;
}

const struct line_row *host_row_of(const struct inline_host *host, const struct insn *insn)
{
	static const struct line_row none;
	uint64_t address = insn_address(insn);
	size_t before = array_partition_point(row, &host->rows, row->address <= address);

	return before && address < host->rows.items[before - 1].end ? &host->rows.items[before - 1]
								    : &none;
}

bool rows_agree(const struct line_row *a, const struct line_row *b)
{
	return a->file == b->file && a->line == b->line && a->column == b->column;
}

bool host_has_effect(const struct inline_host *host, const struct insn *insn)
{
	if (insn_is_jump(insn))
		return insn->flow == FLOW_JUMP && function_exits_at(host->function, insn);
	return insn->flow == FLOW_CALL ||
	       (insn->memory.written && !insn_in_frame(insn, host->has_frame_pointer));
}

const struct insn *host_next(const struct inline_host *host, const struct insn *insn)
{
	const struct function *function = host->function;
	const struct basic_block *block = function_block_of(function, insn);

	if (insn < block_last(function, block))
		return insn + 1;
	if (block->successors.count != 1 || block->exits)
		return NULL;
	return block_first(function, &function->blocks.items[block->successors.items[0]]);
}

bool host_reaches_within(const struct inline_host *host, const struct inline_copy *copy,
			 const struct insn *from, const struct insn *to)
{
	const struct function *function = host->function;
	const struct basic_block *start = function_block_of(function, from);
	const struct basic_block *goal = function_block_of(function, to);
	_free_ bool *seen = xcalloc(function->blocks.count, sizeof(*seen));
	_array_ struct block_indexes pending = {};

	if (start == goal && from < to)
		return true;
	array_push(&pending, start - function->blocks.items);
	while (pending.count) {
		const struct basic_block *block =
			&function->blocks.items[pending.items[--pending.count]];

		if (copy && block->successors.count > 1 &&
		    !copy_covers(copy, block_last(function, block)))
			continue;
		array_for_each(next, &block->successors) {
			if (&function->blocks.items[*next] == goal)
				return true;
			if (!seen[*next])
				array_push(&pending, *next);
			seen[*next] = true;
		}
	}
	return false;
}

bool copy_is_void(struct inline_copy *copy)
{
	return !dwarf_hasattr_integrate(&copy->place.scope, DW_AT_type);
}

struct place *copy_add_entry(const struct inline_host *host, struct inline_copy *copy,
			     const struct insn *insn)
{
	struct place *place = array_push(&copy->entries, copy->place);

	place->site = insn->site;
	place->view = 0;
	if (!symbol_covers(place->symbol, insn->site))
		array_for_each(part, &host->function->parts)
			if (symbol_covers(*part, insn->site))
				place->symbol = *part;
	return place;
}

/* A copy, and the compiled function that holds it. */
struct hosted {
	struct inline_copy copy;
	const struct symbol *host;
	size_t position; /* among the places */
};

static const struct symbol *host_of(const struct place *place)
{
	const struct function *function;

	if (symbol_role(place->symbol->name) != ROLE_COLD ||
	    error_ignore(function_decode(place->image, place->symbol, &function)))
		return place->symbol;
	return function->parts.items[0];
}

static int compare_hosts(const struct hosted *a, const struct hosted *b)
{
	return compare_numbers((uintptr_t)a->copy.place.image, (uintptr_t)b->copy.place.image)
		       ?: compare_numbers(site_link(a->host->site).value,
					  site_link(b->host->site).value);
}

static int compare_sources(const struct hosted *a, const struct hosted *b)
{
	return compare_numbers((uintptr_t)a->copy.place.file, (uintptr_t)b->copy.place.file)
		       ?: compare_numbers(a->copy.place.line, b->copy.place.line)
				  ?: strcmp(a->copy.place.function, b->copy.place.function);
}

static int compare_hosted(const void *left, const void *right)
{
	const struct hosted *a = left, *b = right;

	return compare_hosts(a, b) ?: compare_sources(a, b) ?: compare_numbers(a->position, b->position);
}

static int compare_rows(const void *left, const void *right)
{
	const struct line_row *a = left, *b = right;

	return compare_numbers(a->address, b->address) ?: compare_numbers(a->view, b->view);
}

static void read_host(struct inline_host *host, Dwarf_Die *die)
{
	const struct function *function = host->function;

	array_for_each(part, &function->parts) {
		uint64_t start = site_link((*part)->site).value;

		debuginfo_rows(image_debuginfo(function->image), die, start, start + (*part)->size,
			       &host->rows);
	}
	if (function->parts.count > 1)
		array_sort(&host->rows, compare_rows);
	array_for_each(insn, &function->insns)
		host->has_frame_pointer |= insn_sets_frame_pointer(insn);
}

static void read_ranges(struct inline_copy *copy)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0;
	     (at = dwarf_ranges(&copy->place.scope, at, &base, &start, &end)) > 0;)
		array_push(&copy->ranges, (struct code_range){ start, end });
}

static void resolve_copies(struct inline_host *host, struct hosted *first, size_t count)
{
	_free_ struct inline_copy *copies = xcalloc(count, sizeof(*copies));

	for (size_t i = 0; i < count; i++) {
		copies[i] = first[i].copy;
		read_ranges(&copies[i]);
	}
	host->copies = copies;
	host->count = count;
	inline_entries_by_marks(host);
	inline_entries_by_flow(host);
	inline_report_merged(host);
	for (size_t i = 0; i < count; i++) {
		array_free(&copies[i].ranges);
		first[i].copy = copies[i];
	}
}

/* Handles the copies from @first on that are in its compiled function, and returns how many. */
static size_t resolve_host(struct hosted *first, size_t left)
{
	_cleanup_(function_freep) struct function *function = NULL;
	struct inline_host host = {};
	size_t count = 1;

	while (count < left && !compare_hosts(first, first + count))
		count++;
	/* A debug file on its own has no code, and then its word is all there is. */
	if (error_ignore(function_read(first->copy.place.image, first->host, &function))) {
		for (size_t i = 0; i < count; i++)
			array_push(&first[i].copy.entries, first[i].copy.place);
		return count;
	}
	host.function = function;
	read_host(&host, &first->copy.place.scope);
	for (size_t start = 0, end = 1; start < count; start = end++) {
		while (end < count && !compare_sources(first + start, first + end))
			end++;
		resolve_copies(&host, first + start, end - start);
	}
	for (size_t i = 0; !function->complete && i < count; i++)
		array_push(&first[i].copy.entries, first[i].copy.place)->unwanted =
			"not all of that function can be decoded, so it may have further copies";
	array_free(&host.rows);
	return count;
}

static int compare_entries(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return compare_numbers(site_link(a->site).value, site_link(b->site).value)
		       ?: compare_numbers(a->view, b->view);
}

/* Functions that were folded each describe the same code. */
static void add_distinct(struct place_list *entries, struct map *seen, struct place_list *places)
{
	array_sort(entries, compare_entries);
	array_for_each(entry, entries) {
		uint64_t key[] = { (uintptr_t)entry->site.section, entry->site.offset, entry->view,
				   hash_bytes(entry->function, strlen(entry->function)),
				   (uintptr_t)entry->unwanted };

		if (map_add(seen, key, sizeof(key)))
			array_push(places, *entry);
	}
	array_free(entries);
}

void inline_entries_resolve(struct place_list *places)
{
	_array_ ARRAY(struct hosted) copies = {};
	_array_ struct place_list given = *places;
	_cleanup_(map_free) struct map seen = {};
	size_t next = 0;

	array_for_each(place, &given)
		if (place->inlined && place->entry && !place->unwanted && place->scope.addr)
			array_push(&copies, (struct hosted){ { .place = *place },
							     host_of(place),
							     place - given.items });
	array_sort(&copies, compare_hosted);
	for (size_t i = 0; i < copies.count;)
		i += resolve_host(&copies.items[i], copies.count - i);
	array_sort_by(&copies, position);
	*places = (struct place_list){};
	for (size_t i = 0; i < given.count; i++) {
		if (next < copies.count && copies.items[next].position == i)
			add_distinct(&copies.items[next++].copy.entries, &seen, places);
		else
			array_push(places, given.items[i]);
	}
}
