/*
 * The files that a line table lists. libdw gives them only after decoding the whole line program,
 * which takes a hundred times as long.
 */
#pragma once

#include "symbols/elf/cursor.h"

struct file_entry {
	const char *directory, *name; /* either may be NULL */
	const char *path;	      /* for the caller's use */
};

/* Indexed as DW_AT_decl_file counts. */
struct file_table {
	ARRAY_OF(struct file_entry);
};

/* False if the table is of a kind that is not understood here. */
bool file_table_read(struct bytes lines, struct bytes line_strings, uint64_t offset,
		     const char *build_directory, struct file_table *files);
