#include "symbols/line.h"

#include <dwarf.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "symbols/line_flow.h"
#include "symbols/skim.h"
#include "util/map.h"

/* A function as its source has it, in one unit. */
struct source_function {
	struct image *image;
	Dwarf_Die unit;
	const char *name;
	const char *file;
	int first, end; /* the next function starts at @end */
};

struct declaration {
	const char *name;
	const char *file;
	int line;
};

struct declaration_list {
	ARRAY_OF(struct declaration);
};

/* Before 1.20, Go says where a function starts only through the line of its first instruction. */
static int first_line(Dwarf_Die *function)
{
	int line = (int)die_number(function, DW_AT_decl_line, 0);
	struct link_address entry;
	Dwarf_Die unit;

	if (!line && dwarf_diecu(function, &unit, NULL, NULL) &&
	    dwarf_srclang(&unit) == DW_LANG_Go && die_entry(function, &entry))
		dwarf_lineno(dwarf_getsrc_die(&unit, entry.value), &line);
	return line;
}

static void add_declarations(struct debuginfo *info, Dwarf_Die *parent, int levels,
			     struct declaration_list *list)
{
	die_for_each_child(child, parent) {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_subprogram && !dwarf_hasattr(&child, DW_AT_declaration))
			array_push(list, (struct declaration){
						 dwarf_diename(&child),
						 debuginfo_die_file(info, &child, DW_AT_decl_file),
						 first_line(&child) });
		else if (levels > 1 && tag != DW_TAG_enumeration_type)
			add_declarations(info, &child, levels - 1, list);
	}
}

/* The function in which a line is: the last one that starts at or before it. */
static bool function_of_line(struct image *image, Dwarf_Die *unit, const char *file, int line,
			     struct source_function *function)
{
	_array_ struct declaration_list all = {};

	*function = (struct source_function){
		.image = image, .unit = *unit, .file = file, .end = INT_MAX
	};
	add_declarations(image_debuginfo(image), unit, unit_nesting(unit), &all);
	array_for_each(each, &all) {
		if (!each->name || !str_equal(each->file, file))
			continue;
		if (each->line > line) {
			function->end = MIN(function->end, each->line);
		} else if (each->line > function->first) {
			function->first = each->line;
			function->name = each->name;
		}
	}
	return function->name;
}

static bool is_of_function(const struct source_function *function, Dwarf_Die *die)
{
	return die_is_function(die) && first_line(die) == function->first &&
	       str_equal(debuginfo_die_file(image_debuginfo(function->image), die, DW_AT_decl_file),
			 function->file);
}

static void add_mark(const struct source_function *function, struct mark_list *marks,
		     uint64_t address, int line)
{
	struct mark mark = { .line = line, .order = marks->count };

	if (address &&
	    image_site_at(function->image, (struct link_address){ address }, &mark.site) &&
	    mark.site.section->executable)
		array_push(marks, mark);
}

/* Adds the statements of a file from line @first to before @end. */
static void add_statements(const struct source_function *function, struct mark_list *marks)
{
	struct debuginfo *info = image_debuginfo(function->image);
	Dwarf_Die unit = function->unit;
	Dwarf_Lines *rows;
	size_t count;

	for (size_t i = 0; !dwarf_getsrclines(&unit, &rows, &count) && i < count; i++) {
		Dwarf_Line *row = dwarf_onesrcline(rows, i);
		bool is_statement, is_end;
		Dwarf_Addr address;
		int line;

		if (!dwarf_lineno(row, &line) && line >= function->first && line < function->end &&
		    !dwarf_linebeginstatement(row, &is_statement) && is_statement &&
		    !dwarf_lineendsequence(row, &is_end) && !is_end &&
		    !dwarf_lineaddr(row, &address) &&
		    str_equal(debuginfo_path(info, &unit, dwarf_linesrc(row, NULL, NULL)),
			      function->file))
			add_mark(function, marks, address, line);
	}
}

/* The compiled copies of one source function, and the calls that were inlined into them. */
struct copies {
	struct die_list dies;
	struct mark_list entries;
	struct mark_list calls;
	bool nested; /* types and namespaces can hold functions */
};

static void copies_free(struct copies *copies)
{
	array_free(&copies->dies);
	array_free(&copies->entries);
	array_free(&copies->calls);
}

static void find_copies(const struct source_function *function, Dwarf_Die *parent, bool inside,
			int depth, struct copies *copies)
{
	die_for_each_child(child, parent) {
		int tag = dwarf_tag(&child);
		bool is_function = die_is_function(&child), is_ours = false;
		struct link_address entry;

		if (is_function && die_entry(&child, &entry)) {
			is_ours = is_of_function(function, &child);
			if (is_ours) {
				array_push(&copies->dies, child);
				add_mark(function, &copies->entries, entry.value, 0);
			} else if (inside) {
				add_mark(function, &copies->calls, entry.value,
					 (int)die_number(&child, DW_AT_call_line, 0));
			}
		}
		if (depth < DIE_DEPTH_LIMIT &&
		    (is_function || tag == DW_TAG_lexical_block || copies->nested))
			find_copies(function, &child, is_function ? is_ours : inside, depth + 1,
				    copies);
	}
}

/* The innermost copy that holds the site. A statement without code can lie just outside its own. */
static Dwarf_Die scope_of(const struct copies *copies, struct site site)
{
	uint64_t pc = site_link(site).value;
	Dwarf_Die found = {};

	array_for_each(die, &copies->dies)
		if (dwarf_haspc(die, pc) > 0)
			found = *die;
	array_for_each(die, &copies->dies) {
		struct link_address entry;

		if (!found.addr && die_entry(die, &entry) && entry.value == pc)
			found = *die;
	}
	array_for_each(die, &copies->dies)
		if (!found.addr && dwarf_haspc(die, pc - 1) > 0)
			found = *die;
	return found;
}

static bool has_line(const struct mark_list *marks, int line)
{
	array_for_each(mark, marks)
		if (mark->line == line)
			return true;
	return false;
}

/* clang gives a line that only calls an inlined function no row of its own. */
static void gather_marks(const struct source_function *function, struct copies *copies,
			 struct mark_list *marks)
{
	Dwarf_Die unit = function->unit;
	struct mark_list rows;

	add_statements(function, marks);
	copies->nested = unit_nesting(&unit) > 1;
	find_copies(function, &unit, false, 0, copies);
	rows = *marks;
	array_for_each(call, &copies->calls) {
		rows.items = marks->items;
		if (call->line >= function->first && call->line < function->end &&
		    !has_line(&rows, call->line))
			add_mark(function, marks, site_link(call->site).value, call->line);
	}
}

/* gcc marks each statement's true start when it optimises; clang marks every change of line. */
static bool marks_are_exact(Dwarf_Die *unit)
{
	Dwarf_Attribute producer;

	return str_starts(dwarf_formstring(dwarf_attr_integrate(unit, DW_AT_producer, &producer))
				  ?: "",
			  "GNU ");
}

static void add_line_places(struct source_function *function, int line, struct place_list *places)
{
	_cleanup_(copies_free) struct copies copies = {};
	_array_ struct mark_list marks = {}, starts = {};

	gather_marks(function, &copies, &marks);
	line_flow_starts(function->image, &marks, &copies.entries, line,
			 marks_are_exact(&function->unit), &starts);
	array_for_each(start, &starts) {
		struct place place = { .image = function->image,
				       .site = start->site,
				       .symbol = image_symbol_at(function->image, start->site),
				       .function = function->name,
				       .file = function->file,
				       .line = line,
				       .function_line = function->first,
				       .scope = scope_of(&copies, start->site) };

		place.inlined =
			place.scope.addr
				? dwarf_tag(&place.scope) == DW_TAG_inlined_subroutine
				: place.symbol && !str_starts(place.symbol->name, function->name);
		if (place.symbol && symbol_is_code(place.symbol))
			array_push(places, place);
	}
}

static int compare_lines(const void *a, const void *b)
{
	return compare_numbers(*(const int *)a, *(const int *)b);
}

static void add_to_range(struct line_ranges *ranges, struct source_function *function,
			 const struct mark_list *marks)
{
	struct line_range *range = NULL;
	size_t kept = 0;

	array_for_each(each, ranges)
		if (str_equal(each->file, function->file) && each->first == function->first)
			range = each;
	if (!range)
		range = array_push(ranges, (struct line_range){ .file = function->file,
								.build_folder = die_build_folder(
									&function->unit),
								.first = function->first,
								.last = function->first });
	array_for_each(mark, marks) {
		if (image_symbol_at(function->image, mark->site))
			array_push(&range->probeable, mark->line);
		range->last = MAX(range->last, mark->line);
	}
	array_sort(&range->probeable, compare_lines);
	array_for_each(line, &range->probeable)
		if (!kept || *line != range->probeable.items[kept - 1])
			range->probeable.items[kept++] = *line;
	range->probeable.count = kept;
}

static void add_function_range(struct line_ranges *ranges, struct source_function *function)
{
	_cleanup_(copies_free) struct copies copies = {};
	_array_ struct mark_list marks = {};

	gather_marks(function, &copies, &marks);
	if (copies.entries.count)
		array_push(&marks, (struct mark){ .site = copies.entries.items[0].site,
						  .line = function->first });
	add_to_range(ranges, function, &marks);
}

void line_ranges_free(struct line_ranges *ranges)
{
	array_for_each(range, ranges)
		array_free(&range->probeable);
	array_free(ranges);
}

struct function_list {
	ARRAY_OF(struct source_function);
};

/* The source functions of @entries, once for each unit that has a copy. */
static struct error *source_functions(const struct place_list *entries,
				      struct function_list *functions)
{
	_cleanup_(map_free) struct map seen = {};

	array_for_each(entry, entries) {
		Dwarf_Die scope = entry->scope, unit;
		struct source_function function;
		uintptr_t key[3];

		if (!scope.addr || !entry->file || !dwarf_diecu(&scope, &unit, NULL, NULL))
			continue;
		key[0] = (uintptr_t)unit.addr;
		key[1] = (uintptr_t)entry->file;
		key[2] = entry->line;
		if (!map_add(&seen, key, sizeof(key)))
			continue;
		/* After LTO or dwz, the declaration can be in another unit. */
		function_of_line(entry->image, &unit, entry->file, entry->line, &function);
		function.name = entry->function;
		function.first = entry->line;
		array_push(functions, function);
	}
	if (functions->count || !entries->count)
		return NULL;
	if (!image_debuginfo(entries->items[0].image))
		return error_wrap(image_no_debuginfo(entries->items[0].image),
				  "its lines are not known");
	return error_failed("the debug data has no lines for %s", entries->items[0].function);
}

struct error *lines_of_functions(const struct place_list *entries, struct line_ranges *ranges)
{
	_array_ struct function_list functions = {};

	TRY(source_functions(entries, &functions));
	array_for_each(function, &functions)
		add_function_range(ranges, function);
	return NULL;
}

static struct error *no_code_there(const struct line_ranges *ranges, int line, bool relative)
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

struct error *places_of_function_line(const struct place_list *entries, int relative,
				      struct place_list *places)
{
	_cleanup_(line_ranges_free) struct line_ranges ranges = {};
	_array_ struct function_list functions = {};
	size_t before = places->count;

	TRY(source_functions(entries, &functions));
	array_for_each(function, &functions)
		if (relative < function->end - function->first)
			add_line_places(function, function->first + relative, places);
	if (places->count > before || !entries->count)
		return NULL;
	TRY(lines_of_functions(entries, &ranges));
	return no_code_there(&ranges, relative, true);
}

/* Adds a function that spans the whole file, for each file of each unit that @wanted means. */
static struct error *find_files(struct image *const *images, size_t count, const char *wanted,
				struct function_list *files)
{
	struct image *lacking = NULL;

	for (size_t i = 0; i < count; i++) {
		struct debuginfo *info = image_debuginfo(images[i]);
		_array_ struct die_list units = {};

		if (!info)
			lacking = lacking ?: images[i];
		else if (is_glob(path_base(wanted)))
			debuginfo_units(info, &units);
		else
			skim_for_file(info, path_base(wanted), &units);
		array_for_each(unit, &units) {
			_array_ struct path_list paths = {};

			debuginfo_unit_paths(info, unit, &paths);
			array_for_each(path, &paths)
				if (unit_file_matches(unit, *path, wanted))
					array_push(files,
						   (struct source_function){ images[i], *unit, NULL,
									     *path, 1, INT_MAX });
		}
	}
	if (files->count)
		return NULL;
	if (lacking)
		return error_wrap(image_no_debuginfo(lacking), "the lines of %s are not known",
				  wanted);
	return error_new(ERROR_NOT_FOUND, "no code was compiled from a file called %s", wanted);
}

struct error *lines_of_file(struct image *const *images, size_t count, const char *file,
			    struct line_ranges *ranges)
{
	_array_ struct function_list files = {};

	TRY(find_files(images, count, file, &files));
	array_for_each(each, &files) {
		_array_ struct mark_list marks = {};

		add_statements(each, &marks);
		if (marks.count)
			add_to_range(ranges, each, &marks);
	}
	return NULL;
}

static struct error *check_one_file(const struct place_list *places, size_t first,
				    const char *wanted)
{
	for (size_t i = first; i < places->count && !is_glob(wanted); i++)
		if (!str_equal(places->items[i].file, places->items[first].file))
			return error_hint(error_failed("%s could be %s or %s", wanted,
						       places->items[first].file,
						       places->items[i].file),
					  "give more of its path");
	return NULL;
}

/* A mangled name holds the plain one, unless that is an operator's. The line decides the rest. */
static const char *name_if_akin(void *context, const struct symbol *symbol)
{
	const char *name = context, *stem = name + (*name == '~');
	size_t length = str_starts(name, "operator") ? 0 : strcspn(stem, "<");

	return symbol_role(symbol->name) != ROLE_COLD &&
			       memmem(symbol->name, strlen(symbol->name), stem, length)
		       ? name
		       : NULL;
}

static const char *name_of_copy(void *context, Dwarf_Die *copy _unused_)
{
	return context;
}

/* A function's first line has no statement, and means its entry. */
static struct error *add_entries(const struct source_function *function, struct place_list *places)
{
	const struct name_rule rule = { name_if_akin, name_of_copy, (void *)function->name };
	Dwarf_Die unit = function->unit;
	const struct function_query query = {
		.name = function->name,
		.file = function->file,
		.rule = image_kind(function->image) == IMAGE_PROGRAM &&
					!language_is_c(dwarf_srclang(&unit))
				? &rule
				: NULL,
	};
	_array_ struct place_list entries = {};

	array_for_each(place, places)
		if (place->entry && place->image == function->image &&
		    place->line == function->first && str_equal(place->file, function->file))
			return NULL;
	TRY(places_of_function(function->image, &query, &entries));
	array_for_each(entry, &entries)
		if (entry->line == function->first)
			array_push(places, *entry);
	return NULL;
}

struct error *places_of_file_line(struct image *const *images, size_t count, const char *file,
				  int line, struct place_list *places)
{
	_cleanup_(line_ranges_free) struct line_ranges ranges = {};
	_array_ struct function_list files = {};
	size_t before = places->count;

	TRY(find_files(images, count, file, &files));
	array_for_each(each, &files) {
		struct source_function function;
		size_t so_far = places->count;

		if (!function_of_line(each->image, &each->unit, each->file, line, &function))
			continue;
		if (line > function.first || !language_is_c(dwarf_srclang(&each->unit)))
			add_line_places(&function, line, places);
		if (line == function.first && places->count == so_far)
			TRY(add_entries(&function, places));
	}
	if (places->count > before)
		return check_one_file(places, before, file);
	TRY(lines_of_file(images, count, file, &ranges));
	return no_code_there(&ranges, line, false);
}
