#include "symbols/places/line_body.h"

#include <dwarf.h>
#include <sys/param.h>

/* Ranges past this size are damaged data. */
#define EXTENT_SIZE_LIMIT (64UL << 20)

/* One range of the function, with the innermost copy of each byte. */
struct copy_extent {
	uint64_t start, end;
	uint32_t *copies;
};

const struct symbol *line_body_symbol(const struct line_body *body)
{
	struct link_address entry;
	Dwarf_Die die = body->die;
	struct site site;

	return die_entry(&die, &entry) && image_site_at(body->unit->image, entry, &site)
		       ? image_symbol_at(body->unit->image, site)
		       : NULL;
}

void line_body_read_rows(struct line_body *body, const struct line_unit *unit, Dwarf_Die *function)
{
	Dwarf_Addr base, start, end;
	uint64_t size = 0;

	*body = (struct line_body){ .unit = unit, .die = *function };
	for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;)
		if (start < end && end - start < EXTENT_SIZE_LIMIT - size) {
			array_push(&body->extents, (struct copy_extent){ start, end, NULL });
			size += end - start;
		}
	array_sort_by(&body->extents, start);
	array_for_each(extent, &body->extents)
		debuginfo_rows(unit->info, function, extent->start, extent->end, &body->rows);
	/* Without marks, as in some clones after LTO, each change of position is a statement. */
	for (size_t i = 1; unit->by_gcc && i < body->rows.count; i++) {
		const struct line_row *row = &body->rows.items[i];

		body->marks_statements |= !row->is_stmt && (row->line != row[-1].line ||
							    row->column != row[-1].column);
	}
}

static void paint(struct line_body *body, Dwarf_Die *die, uint32_t copy)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		array_for_each(extent, &body->extents)
			for (uint64_t byte = MAX(start, extent->start);
			     byte < MIN(end, extent->end); byte++)
				extent->copies[byte - extent->start] = copy;
}

static void add_copies(struct line_body *body, Dwarf_Die *scope, uint32_t parent, int depth)
{
	struct debuginfo *info = body->unit->info;

	if (die_is_function(scope)) {
		struct function_copy copy = { *scope, parent, declaration_of(info, scope), {} };

		if (parent != NO_COPY)
			copy.call = (struct source_position){
				debuginfo_die_file(info, scope, DW_AT_call_file),
				(int)die_number(scope, DW_AT_call_line, 0),
				die_number(scope, DW_AT_call_column, 0)
			};
		parent = body->copies.count;
		array_push(&body->copies, copy);
		paint(body, scope, parent);
	}
	die_for_each_child(child, scope)
		if (depth < DIE_DEPTH_LIMIT && (dwarf_tag(&child) == DW_TAG_inlined_subroutine ||
						dwarf_tag(&child) == DW_TAG_lexical_block))
			add_copies(body, &child, parent, depth + 1);
}

static void add_use(struct line_body *body, uint32_t copy, const char *file, int line)
{
	const struct declaration *user =
		copy == NO_COPY ? NULL : &body->copies.items[copy].declaration;

	if (user && file == body->unit->file && user->file == file && line >= user->line)
		array_push(&body->uses, (struct line_use){ user->line, line });
}

void line_body_read_copies(struct line_body *body)
{
	array_for_each(extent, &body->extents)
		extent->copies = xcalloc(extent->end - extent->start, sizeof(*extent->copies));
	add_copies(body, &body->die, NO_COPY, 0);
	array_for_each(row, &body->rows)
		if (row->end > row->address)
			add_use(body, line_body_copy_at(body, row->address), row->file, row->line);
	array_for_each(copy, &body->copies)
		add_use(body, copy->parent, copy->call.file, copy->call.line);
}

void line_body_free(struct line_body *body)
{
	array_for_each(extent, &body->extents)
		free(extent->copies);
	array_free(&body->extents);
	array_free(&body->rows);
	array_free(&body->copies);
	array_free(&body->uses);
}

/* The index of the first row at or after @address. */
static size_t line_body_rows_from(const struct line_body *body, uint64_t address)
{
	return array_partition_point(row, &body->rows, row->address <= address - 1);
}

const struct line_row *line_body_row_at(const struct line_body *body, uint64_t address)
{
	size_t after = line_body_rows_from(body, address + 1);

	return after && address < body->rows.items[after - 1].end ? &body->rows.items[after - 1]
								  : NULL;
}

uint32_t line_body_copy_at(const struct line_body *body, uint64_t address)
{
	array_for_each(extent, &body->extents)
		if (address >= extent->start && address < extent->end)
			return extent->copies[address - extent->start];
	return NO_COPY;
}

bool copy_is_of(const struct line_body *body, const struct function_copy *copy, int first)
{
	return copy->declaration.line == first && copy->declaration.file == body->unit->file;
}

/* The last line up to @limit that the function at @first uses; at least @first. */
static int last_use(const struct line_body *body, int first, int limit)
{
	int last = first;

	array_for_each(use, &body->uses)
		if (use->first == first && use->line <= limit)
			last = MAX(last, use->line);
	return last;
}

static const struct declaration *later(const struct line_body *body, const struct declaration *best,
				       const struct declaration *other, int line)
{
	return other->file == body->unit->file && other->line <= line &&
			       (!best || other->line > best->line)
		       ? other
		       : best;
}

static const struct declaration *declared_at(const struct line_body *body, int first)
{
	array_for_each(copy, &body->copies)
		if (copy_is_of(body, copy, first))
			return &copy->declaration;
	return NULL;
}

/*
 * A line is in the last function that starts before it, unless that one lies inside another and has
 * ended. DWARF does not say where a function ends, but the outer one's next use shows that it has.
 */
const struct declaration *line_body_owner(const struct line_body *body, int line, bool *sure)
{
	const struct declaration *last = NULL;
	struct line_use before = {}, after = {};

	*sure = true;
	array_for_each(copy, &body->copies)
		last = later(body, last, &copy->declaration, line);
	array_for_each(declaration, &body->unit->declarations)
		last = later(body, last, declaration, line);
	if (!last || !body->unit->nests)
		return last;
	array_for_each(use, &body->uses) {
		struct line_use *side = use->line <= line ? &before : &after;
		int nearer = use->line <= line ? use->line - side->line : side->line - use->line;

		if (use->first <= line &&
		    (!side->line || nearer > 0 || (!nearer && use->first > side->first)))
			*side = *use;
	}
	if (before.line == line || (before.line > last->line && before.first == after.first))
		return declared_at(body, before.first);
	if (!after.line)
		return before.line > last->line ? declared_at(body, before.first) : last;
	/* The nearest uses before and after it are of an inner function and of an outer one. */
	*sure = after.first == last->line || !declared_at(body, last->line) ||
		last_use(body, after.first, line) > last_use(body, last->line, line);
	return declared_at(body, after.first);
}

/* A copy starts with a mark on its first line. gcc can lose all the marks after that one. */
bool copy_marks_statements(const struct line_body *body, const struct function_copy *copy)
{
	const struct line_row *row, *end = body->rows.items + body->rows.count;
	int first = copy->declaration.line;
	struct link_address entry;
	Dwarf_Die die = copy->die;
	bool entered = copy->parent == NO_COPY, sure;

	if (!body->marks_statements || !die_entry(&die, &entry))
		return false;
	for (row = body->rows.items + line_body_rows_from(body, entry.value); row < end; row++) {
		const struct declaration *owner;

		if (!row->is_stmt || (row->address == entry.value &&
				      row->view < die_number(&die, DW_AT_GNU_entry_view, 0)))
			continue;
		owner = row->file == body->unit->file ? line_body_owner(body, row->line, &sure)
						      : NULL;
		if (!owner || owner->line != first)
			return false;
		if (row->line != first)
			return entered;
		entered = true;
	}
	return false;
}
