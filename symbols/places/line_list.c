/* Which lines of a function or a file have code. */
#include <sys/param.h>

#include "symbols/places/line_private.h"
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
		if (unit.file && declaration.line > 0 && map_add(&seen, key, sizeof(key)))
			array_push(functions, (struct source_function){ unit, declaration.line });
	}
	if (functions->count || !entries->count)
		return NULL;
	if (!image_debuginfo(entries->items[0].image))
		return error_wrap(image_no_debuginfo(entries->items[0].image),
				  "its lines are not known");
	return error_failed("the debug data has no lines for %s", entries->items[0].function);
}

struct line_uses {
	ARRAY_OF(struct line_use);
};

static int compare_uses(const void *a, const void *b)
{
	return compare_numbers(((const struct line_use *)a)->line,
			       ((const struct line_use *)b)->line);
}

static bool has_sure_start(const struct line_body *body, int line)
{
	_array_ struct line_starts starts = {};

	line_starts_in(body, line, &starts);
	return array_any(start, &starts, !start->doubt);
}

/* The lines that a function has in the unit's file, each once, with the function that has it. */
static void read_uses(struct line_body *body, struct line_uses *uses)
{
	bool in_file = !body->marks_statements, sure;
	size_t kept = 0;

	array_for_each(row, &body->rows)
		in_file |= row->file == body->unit->file;
	if (!in_file)
		return;
	line_body_read_copies(body);
	array_for_each(use, &body->uses)
		array_push(uses, *use);
	array_for_each(row, &body->rows)
		if (row->is_stmt && row->line && row->file == body->unit->file)
			array_push(uses, (struct line_use){ .line = row->line });
	array_sort(uses, compare_uses);
	array_for_each(use, uses) {
		const struct declaration *owner;

		if (kept && use->line == uses->items[kept - 1].line)
			continue;
		owner = line_body_owner(body, use->line, &sure);
		uses->items[kept++] = (struct line_use){ owner ? owner->line : 0, use->line };
	}
	uses->count = kept;
}

/* One listing: the lines from @first to @last, of which those in @probeable have a sure place. */
struct listing {
	struct line_unit *unit;
	int first, last;
	struct map *probeable; /* by file and line, over all units */
	struct line_list lines;
};

/* With @first, the last line of that function; or else of the file. 0 if it has no code. */
static int last_line(const struct line_unit *unit, int first)
{
	int last = first;

	array_for_each(function, &unit->functions) {
		_cleanup_(line_body_free) struct line_body body;
		_array_ struct line_uses uses = {};

		line_body_read_rows(&body, unit, function);
		read_uses(&body, &uses);
		array_for_each(use, &uses)
			if (!first || use->first == first)
				last = MAX(last, use->line);
	}
	return last;
}

static void list_function(struct listing *listing, Dwarf_Die *function)
{
	_cleanup_(line_body_free) struct line_body body;
	_array_ struct line_uses uses = {};

	line_body_read_rows(&body, listing->unit, function);
	read_uses(&body, &uses);
	array_for_each(use, &uses) {
		uintptr_t key[] = { (uintptr_t)listing->unit->file, use->line };

		if (use->line < listing->first || use->line > listing->last)
			continue;
		if (map_find(listing->probeable, key, sizeof(key)) || use->line == use->first ||
		    has_sure_start(&body, use->line)) {
			map_add(listing->probeable, key, sizeof(key));
			array_push(&listing->lines, use->line);
		}
	}
}

static int compare_lines(const void *a, const void *b)
{
	return compare_numbers(*(const int *)a, *(const int *)b);
}

static void add_to_range(struct line_ranges *ranges, const struct listing *listing)
{
	struct line_range *range = NULL;
	size_t kept = 0;

	array_for_each(each, ranges)
		if (str_equal(each->file, listing->unit->file) && each->first == listing->first)
			range = each;
	if (!range)
		range = array_push(
			ranges, (struct line_range){
					.file = listing->unit->file,
					.build_directory = die_build_directory(&listing->unit->die),
					.first = listing->first });
	range->last = MAX(range->last, listing->last);
	array_for_each(line, &listing->lines)
		array_push(&range->probeable, *line);
	array_sort(&range->probeable, compare_lines);
	array_for_each(line, &range->probeable)
		if (!kept || *line != range->probeable.items[kept - 1])
			range->probeable.items[kept++] = *line;
	range->probeable.count = kept;
}

/* Lists the function that starts at @first, or with 0 the whole file. */
static void list_unit(struct line_unit *unit, int first, struct map *probeable,
		      struct line_ranges *ranges)
{
	struct listing listing = { unit, first ?: 1, 0, probeable, {} };

	line_unit_read(unit);
	listing.last = last_line(unit, first);
	if (first)
		array_push(&listing.lines, first);
	array_for_each(function, &unit->functions)
		if (listing.last)
			list_function(&listing, function);
	if (listing.last)
		add_to_range(ranges, &listing);
	array_free(&listing.lines);
	line_unit_free(unit);
}

struct error *lines_of_functions(const struct place_list *entries, struct line_ranges *ranges)
{
	_array_ struct source_functions functions = {};
	_cleanup_(map_free) struct map probeable = {};

	TRY(source_functions_of(entries, &functions));
	array_for_each(function, &functions)
		list_unit(&function->unit, function->first, &probeable, ranges);
	return NULL;
}

struct error *lines_of_file(struct image *const *images, size_t count, const char *file,
			    struct line_ranges *ranges)
{
	_array_ struct line_units units = {};
	_cleanup_(map_free) struct map probeable = {};

	TRY(line_units_of_file(images, count, file, &units));
	array_for_each(unit, &units)
		list_unit(unit, 0, &probeable, ranges);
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
