/* Which lines of a function or a file have code. */
#include <sys/param.h>

#include "symbols/line_private.h"
#include "util/map.h"

void line_ranges_free(struct line_ranges *ranges)
{
	array_for_each(range, ranges)
		array_free(&range->probeable);
	array_free(ranges);
}

struct error *source_functions_of(const struct place_list *entries,
				  struct source_functions *functions)
{
	_cleanup_(map_free) struct map seen = {};

	array_for_each(entry, entries) {
		struct line_unit unit = { .image = entry->image,
					  .info = image_debuginfo(entry->image) };
		Dwarf_Die scope = entry->scope;
		struct declaration declaration;
		uintptr_t key[3];

		if (!scope.addr || !dwarf_diecu(&scope, &unit.die, NULL, NULL))
			continue;
		declaration = declaration_of(unit.info, &scope);
		unit.file = declaration.file;
		key[0] = (uintptr_t)unit.die.addr;
		key[1] = (uintptr_t)declaration.file;
		key[2] = declaration.line;
		if (unit.file && map_add(&seen, key, sizeof(key)))
			array_push(functions, (struct source_function){ unit, declaration.line });
	}
	if (functions->count || !entries->count)
		return NULL;
	if (!image_debuginfo(entries->items[0].image))
		return error_wrap(image_no_debuginfo(entries->items[0].image),
				  "its lines are not known");
	return error_failed("the debug data has no lines for %s", entries->items[0].function);
}

bool line_body_row_counts(const struct line_body *body, const struct line_row *row)
{
	return row->file == body->unit->file && row->line &&
	       (body->marks_statements ? row->is_stmt : row->end > row->address);
}

struct line_uses {
	ARRAY_OF(struct line_use);
};

/* Without @owners, the uses' functions are left 0. */
static void add_body_uses(struct line_body *body, bool owners, struct line_uses *uses)
{
	bool any = false, sure;

	array_for_each(row, &body->rows)
		any |= row->file == body->unit->file;
	if (!body->marks_statements || (any && owners))
		line_body_read_copies(body);
	if (!body->marks_statements) {
		array_for_each(use, &body->uses)
			array_push(uses, *use);
		return;
	}
	array_for_each(row, &body->rows) {
		const struct declaration *owner;

		if (!line_body_row_counts(body, row))
			continue;
		owner = owners ? line_body_owner(body, row->line, &sure) : NULL;
		array_push(uses, (struct line_use){ owner ? owner->line : 0, row->line });
	}
}

static void add_unit_uses(struct line_unit *unit, bool owners, struct line_uses *uses)
{
	line_unit_read(unit);
	array_for_each(function, &unit->functions) {
		_cleanup_(line_body_free) struct line_body body;

		line_body_read_rows(&body, unit, function);
		add_body_uses(&body, owners, uses);
	}
	line_unit_free(unit);
}

static int compare_lines(const void *a, const void *b)
{
	return compare_numbers(*(const int *)a, *(const int *)b);
}

static void add_to_range(struct line_ranges *ranges, struct line_unit *unit, int first, int last,
			 const struct line_uses *uses)
{
	struct line_range *range = NULL;
	size_t kept = 0;

	array_for_each(each, ranges)
		if (str_equal(each->file, unit->file) && each->first == first)
			range = each;
	if (!range)
		range = array_push(
			ranges, (struct line_range){ .file = unit->file,
						     .build_folder = die_build_folder(&unit->die),
						     .first = first });
	range->last = MAX(range->last, last);
	array_for_each(use, uses)
		if (use->line >= first && use->line <= last)
			array_push(&range->probeable, use->line);
	array_sort(&range->probeable, compare_lines);
	array_for_each(line, &range->probeable)
		if (!kept || *line != range->probeable.items[kept - 1])
			range->probeable.items[kept++] = *line;
	range->probeable.count = kept;
}

struct error *lines_of_functions(const struct place_list *entries, struct line_ranges *ranges)
{
	_array_ struct source_functions functions = {};

	TRY(source_functions_of(entries, &functions));
	array_for_each(function, &functions) {
		_array_ struct line_uses uses = {};
		int last = function->first;

		add_unit_uses(&function->unit, true, &uses);
		array_push(&uses, (struct line_use){ function->first, function->first });
		array_for_each(use, &uses)
			if (use->first == function->first)
				last = MAX(last, use->line);
		add_to_range(ranges, &function->unit, function->first, last, &uses);
	}
	return NULL;
}

struct error *lines_of_file(struct image *const *images, size_t count, const char *file,
			    struct line_ranges *ranges)
{
	_array_ struct line_units units = {};

	TRY(line_units_of_file(images, count, file, &units));
	array_for_each(unit, &units) {
		_array_ struct line_uses uses = {};
		int last = 0;

		add_unit_uses(unit, false, &uses);
		array_for_each(use, &uses)
			last = MAX(last, use->line);
		if (last)
			add_to_range(ranges, unit, 1, last, &uses);
	}
	return NULL;
}

struct error *line_has_no_code(const struct line_ranges *ranges, int line, bool relative)
{
	const struct line_range *range = ranges->items;
	int base = relative && range ? range->first : 0, before = 0, after = 0;
	struct error *err;

	if (!range)
		return error_failed("line %d has no code", line);
	array_for_each(each, &range->probeable) {
		before = *each < base + line ? *each : before;
		after = !after && *each > base + line ? *each : after;
	}
	err = relative && !after
		      ? error_failed("line %d is past the function's last line with code", line)
		      : error_failed("line %d has no code of its own", line);
	if (before && after)
		err = error_hint(err, "the nearest that can be probed are %d and %d", before - base,
				 after - base);
	else if (before || after)
		err = error_hint(err, "the nearest that can be probed is %d",
				 (before ?: after) - base);
	if (relative && line >= base)
		err = error_hint(
			err,
			"after FUNC, lines count from its first; for the file's own, write %s:%d",
			path_base(range->file), line);
	return err;
}
