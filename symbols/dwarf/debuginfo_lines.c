/* The source files and lines of an image's code. */
#include "symbols/code/insn.h"
#include "symbols/dwarf/debuginfo_private.h"
#include "symbols/dwarf/file_table.h"
#include "symbols/dwarf/line_table.h"
#include "symbols/elf/image_private.h"

/* Without ".", doubled slashes, and each ".." that follows a name. */
static char *normal_path(const char *path)
{
	_strings_ struct strings parts = {}, kept = {};
	_free_ char *joined = NULL;

	strings_split(&parts, path, "/");
	array_for_each(part, &parts) {
		if (str_equal(*part, "..") && kept.count &&
		    !str_equal(kept.items[kept.count - 1], ".."))
			free(kept.items[--kept.count]);
		else if (!str_equal(*part, "."))
			strings_add(&kept, *part);
	}
	joined = strings_join(&kept, "/");
	return xasprintf("%s%s", path[0] == '/' ? "/" : "", joined);
}

const char *die_build_directory(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Die unit;

	return dwarf_formstring(dwarf_attr_integrate(dwarf_diecu(die, &unit, NULL, NULL),
						     DW_AT_comp_dir, &attribute));
}

static const char *tidy_path(struct debuginfo *info, Dwarf_Die *die, const char *raw)
{
	const char *directory = die_build_directory(die),
		   *inside = directory ? str_after(raw, directory) : NULL;
	_free_ char *normal = normal_path(inside && inside[0] == '/' ? inside + 1 : raw);

	return map_intern(&info->tidy_paths, normal);
}

const char *debuginfo_path(struct debuginfo *info, Dwarf_Die *die, const char *raw)
{
	/* Each string is kept for as long as the file is open, so its address is a key. */
	const char *key[] = { raw, raw ? die_build_directory(die) : NULL };
	void **tidy;

	if (!raw)
		return NULL;
	tidy = map_slot(&info->paths, key, sizeof(key));
	*tidy = *tidy ?: (void *)tidy_path(info, die, raw);
	return *tidy;
}

/* A split unit has its skeleton's. UINT64_MAX if it is in another file, or there is none. */
static uint64_t line_program_of(struct debuginfo *info, Dwarf_Die *unit)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	return !dwarf_formudata(dwarf_attr_integrate(unit, DW_AT_stmt_list, &attribute), &offset) &&
			       dwarf_cu_getdwarf(attribute.cu) == info->dwarf
		       ? offset
		       : UINT64_MAX;
}

/* The table of @unit's files; empty if libdw must read it. */
static struct file_table *file_table_of(struct debuginfo *info, Dwarf_Die *unit)
{
	struct file_table **table =
		(struct file_table **)map_slot(&info->file_tables, &unit->cu, sizeof(Dwarf_CU *));

	if (*table)
		return *table;
	*table = xcalloc(1, sizeof(**table));
	if (!file_table_read(info->lines, info->line_strings, line_program_of(info, unit),
			     die_build_directory(unit), *table))
		array_free(*table);
	return *table;
}

/* The number of files, and the one at @index if there is one. */
static size_t unit_file(struct debuginfo *info, Dwarf_Die *unit, size_t index, const char **path)
{
	struct file_table *table = file_table_of(info, unit);
	struct file_entry *entry = index < table->count ? &table->items[index] : NULL;
	Dwarf_Files *files;
	size_t count = 0;

	if (entry && !entry->path && entry->name) {
		_free_ char *raw = entry->directory && entry->name[0] != '/'
					   ? xasprintf("%s/%s", entry->directory, entry->name)
					   : NULL;

		entry->path = tidy_path(info, unit, raw ?: entry->name);
	}
	*path = entry ? entry->path : NULL;
	if (table->count || dwarf_getsrcfiles(unit, &files, &count))
		return table->count;
	*path = debuginfo_path(info, unit, dwarf_filesrc(files, index, NULL, NULL));
	if (str_equal(*path, "???"))
		*path = NULL;
	return count;
}

const char *debuginfo_die_file(struct debuginfo *info, Dwarf_Die *die, unsigned int attribute)
{
	const char *path = NULL;
	Dwarf_Attribute value;
	Dwarf_Word index;
	Dwarf_Die unit;

	/* The number is one of the unit that holds the attribute, which need not be @die's. */
	if (!dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), &index) &&
	    dwarf_cu_die(value.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL))
		unit_file(info, &unit, index, &path);
	/* A unit that dwz made does not know where it was compiled. */
	return path && path[0] == '/' && value.cu != die->cu ? debuginfo_path(info, die, path)
							     : path;
}

/* A sequence starts with its section, or a few instructions in, and so near a tombstone. */
static bool is_live_sequence(uint64_t start, void *context)
{
	const struct debuginfo *info = context;
	struct site site;

	return start && image_site_at(info->image, (struct link_address){ start }, &site) &&
	       site.section->executable;
}

/* NULL if it has none, or that is damaged. */
static const struct line_table *line_table_of(struct debuginfo *info, Dwarf_Die *unit)
{
	if (map_add(&info->line_tables, &unit->cu, sizeof(Dwarf_CU *)))
		*map_slot(&info->line_tables, &unit->cu, sizeof(Dwarf_CU *)) = line_table_read(
			info->lines, line_program_of(info, unit), is_live_sequence, info);
	return map_get(&info->line_tables, &unit->cu, sizeof(Dwarf_CU *));
}

/* Sets the file and line of @frame. */
static bool find_row(struct debuginfo *info, Dwarf_Die *unit, struct site site,
		     struct source_frame *frame)
{
	const struct line_table *table = line_table_of(info, unit);
	struct line_state row;

	if (!table || !line_table_find(table, site_link(site).value, &row))
		return false;
	unit_file(info, unit, row.file, &frame->file);
	frame->line = (int)row.line;
	return true;
}

struct row_reader {
	struct debuginfo *info;
	Dwarf_Die unit;
	struct line_rows *rows;
	uint64_t file; /* the last one that was looked up */
	const char *path;
};

static void add_row(const struct line_state *row, uint64_t end, void *context)
{
	struct row_reader *reader = context;

	if (!reader->path || row->file != reader->file)
		unit_file(reader->info, &reader->unit, row->file, &reader->path);
	reader->file = row->file;
	array_push(reader->rows, (struct line_row){ row->address, end, reader->path, (int)row->line,
						    row->column, row->view, row->is_stmt });
}

void debuginfo_rows(struct debuginfo *info, Dwarf_Die *die, uint64_t start, uint64_t end,
		    struct line_rows *rows)
{
	struct row_reader reader = { .info = info, .rows = rows };
	const struct line_table *table = dwarf_diecu(die, &reader.unit, NULL, NULL)
						 ? line_table_of(info, &reader.unit)
						 : NULL;

	if (table)
		line_table_visit(table, start, end, add_row, &reader);
}

void debuginfo_frames_at(struct debuginfo *info, struct site site, struct source_frames *frames)
{
	_array_ struct die_list scopes = {};
	struct source_frame frame = {};
	Dwarf_Die unit;
	bool has_row;

	if (!debuginfo_unit_at(info, site, &unit))
		return;
	has_row = find_row(info, &unit, site_past_padding(info->image, site), &frame);
	debuginfo_scopes_at(info, site, &scopes);
	if (!scopes.count && has_row) {
		const struct symbol *symbol = image_symbol_at(info->image, site);

		frame.function = symbol ? symbol->name : NULL;
		array_push(frames, frame);
	}
	for (size_t i = scopes.count; i--;) {
		Dwarf_Die *scope = &scopes.items[i];

		if (!die_is_function(scope))
			continue;
		frame.function = dwarf_diename(scope);
		array_push(frames, frame);
		frame.file = debuginfo_die_file(info, scope, DW_AT_call_file);
		frame.line = (int)die_number(scope, DW_AT_call_line, 0);
	}
}

void debuginfo_unit_paths(struct debuginfo *info, Dwarf_Die *unit, struct path_list *paths)
{
	_cleanup_(map_free) struct map seen = {};
	const char *path;

	for (size_t i = 0; i < unit_file(info, unit, i, &path); i++)
		if (path && map_add(&seen, &path, sizeof(path)))
			array_push(paths, path);
}

const char *debuginfo_unit_file(struct debuginfo *info, Dwarf_Die *die)
{
	Dwarf_Die unit;

	if (!dwarf_diecu(die, &unit, NULL, NULL))
		return NULL;
	return debuginfo_path(info, &unit, dwarf_diename(&unit));
}
