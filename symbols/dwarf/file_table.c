#include "symbols/dwarf/file_table.h"

#include "symbols/dwarf/line_header.h"

static const char *read_string(struct cursor *cursor)
{
	const char *text = (const char *)cursor->at;

	read_value(cursor, DW_FORM_string);
	return cursor->failed ? "" : text;
}

static const char *directory_at(const struct file_table *directories, uint64_t index)
{
	return index < directories->count ? directories->items[index].name : NULL;
}

/* DWARF 5: a list of (meaning, form) pairs, then entries of that shape. */
static void read_described(struct cursor *cursor, struct bytes strings, uint8_t offset_size,
			   const struct file_table *directories, struct file_table *table)
{
	size_t fields = read_fixed(cursor, 1);
	const struct cursor shape = *cursor;

	for (size_t i = 0; i < fields * 2; i++)
		read_leb(cursor);
	for (uint64_t count = read_leb(cursor); count && !cursor->failed; count--) {
		struct cursor field = shape;
		struct file_entry entry = {};

		for (size_t i = 0; i < fields; i++) {
			uint64_t meaning = read_leb(&field), form = read_leb(&field);

			if (meaning == DW_LNCT_path && form == DW_FORM_string)
				entry.name = read_string(cursor);
			else if (meaning == DW_LNCT_path && form == DW_FORM_line_strp)
				entry.name = string_in(strings, read_fixed(cursor, offset_size));
			else if (meaning == DW_LNCT_directory_index)
				entry.directory =
					directory_at(directories, read_value(cursor, form));
			else
				read_value(cursor, form);
		}
		cursor->failed |= !entry.name;
		array_push(table, entry);
	}
}

/* Earlier versions: two lists that end with an empty name, and count from 1. */
static void read_plain(struct cursor *cursor, const char *build_directory,
		       struct file_table *directories, struct file_table *files)
{
	const char *name;

	array_push(directories, (struct file_entry){ .name = build_directory });
	while (*(name = read_string(cursor)))
		array_push(directories, (struct file_entry){ .name = name });
	array_push(files, (struct file_entry){});
	while (*(name = read_string(cursor))) {
		array_push(files, (struct file_entry){
					  .directory = directory_at(directories, read_leb(cursor)),
					  .name = name });
		read_leb(cursor); /* its time */
		read_leb(cursor); /* its size */
	}
}

bool file_table_read(struct bytes lines, struct bytes line_strings, uint64_t offset,
		     const char *build_directory, struct file_table *files)
{
	_array_ struct file_table directories = {};
	struct line_header header;
	struct cursor *cursor = &header.tables;

	if (!line_header_read(lines, offset, &header))
		return false;
	if (header.version >= 5) {
		read_described(cursor, line_strings, header.offset_size, &(struct file_table){},
			       &directories);
		read_described(cursor, line_strings, header.offset_size, &directories, files);
	} else {
		read_plain(cursor, build_directory, &directories, files);
	}
	return !cursor->failed;
}
