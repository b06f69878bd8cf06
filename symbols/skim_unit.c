#include "symbols/skim_unit.h"

#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "symbols/debuginfo.h"

#define ABBREVIATION_LIMIT 2048
/* The end of a unit is read by the careful path, so that the quick one needs no bounds checks. */
#define QUICK_REACH 256
#define VARIABLE_SIZE (-1)

struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

struct abbreviation {
	const uint8_t *attributes; /* NULL if the code is not in use */
	uint8_t size;		   /* of the attributes, if @quick */
	uint8_t sibling_at;	   /* where DW_AT_sibling is among them, plus 1; or 0 */
	bool quick; /* nothing need be read but the sibling, or else there are no children */
	bool has_children;
	bool wanted;
	bool defines; /* false for a declaration that no definition takes its name from */
};

struct unit {
	const struct skim_search *search;
	const uint8_t *start;
	struct cursor dies;
	unsigned int version;
	uint64_t abbreviations_at;
	uint64_t string_offsets_base;
	uint64_t line_table;
	bool has_line_table, is_c;
	struct abbreviation *table;
	size_t table_size;
};

static const uint8_t *skip(struct cursor *cursor, uint64_t size)
{
	const uint8_t *start = cursor->at;

	if (size > (uint64_t)(cursor->end - start)) {
		cursor->failed = true;
		cursor->at = cursor->end;
		return NULL;
	}
	cursor->at += size;
	return start;
}

static uint64_t read_fixed(struct cursor *cursor, size_t size)
{
	const uint8_t *bytes = skip(cursor, size);
	uint64_t value = 0;

	for (size_t i = MIN(size, sizeof(value)); bytes && i--;)
		value = value << 8 | bytes[i];
	return value;
}

static inline uint64_t read_leb(struct cursor *cursor)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; cursor->at < cursor->end; shift += 7) {
		uint8_t byte = *cursor->at++;

		value |= (uint64_t)(byte & 0x7f) << (shift & 63);
		if (!(byte & 0x80))
			return value;
	}
	cursor->failed = true;
	return 0;
}

static struct cursor cursor_at(struct bytes section, uint64_t offset)
{
	if (!section.start || offset > section.size)
		return (struct cursor){ .failed = true };
	return (struct cursor){ section.start + offset, section.start + section.size, false };
}

static int form_size(uint64_t form)
{
	/* Each size plus 1. */
	static const uint8_t sizes[] = {
		[DW_FORM_flag_present] = 1, [DW_FORM_implicit_const] = 1, [DW_FORM_data1] = 2,
		[DW_FORM_ref1] = 2,	    [DW_FORM_flag] = 2,		  [DW_FORM_strx1] = 2,
		[DW_FORM_addrx1] = 2,	    [DW_FORM_data2] = 3,	  [DW_FORM_ref2] = 3,
		[DW_FORM_strx2] = 3,	    [DW_FORM_addrx2] = 3,	  [DW_FORM_strx3] = 4,
		[DW_FORM_addrx3] = 4,	    [DW_FORM_data4] = 5,	  [DW_FORM_ref4] = 5,
		[DW_FORM_strp] = 5,	    [DW_FORM_line_strp] = 5,	  [DW_FORM_sec_offset] = 5,
		[DW_FORM_ref_addr] = 5,	    [DW_FORM_strx4] = 5,	  [DW_FORM_addrx4] = 5,
		[DW_FORM_data8] = 9,	    [DW_FORM_ref8] = 9,		  [DW_FORM_addr] = 9,
		[DW_FORM_ref_sig8] = 9,	    [DW_FORM_data16] = 17,
	};

	return form < sizeof(sizes) ? sizes[form] - 1 : VARIABLE_SIZE;
}

/* Passes a value, and returns it if it is a number. An unknown form fails the cursor. */
static uint64_t read_value(struct cursor *cursor, uint64_t form)
{
	int size = form_size(form);

	if (size != VARIABLE_SIZE)
		return read_fixed(cursor, size);
	switch (form) {
	case DW_FORM_string:
		skip(cursor, strnlen((const char *)cursor->at, cursor->end - cursor->at) + 1);
		return 0;
	case DW_FORM_exprloc:
	case DW_FORM_block:
		skip(cursor, read_leb(cursor));
		return 0;
	case DW_FORM_block1:
	case DW_FORM_block2:
	case DW_FORM_block4:
		skip(cursor, read_fixed(cursor, form == DW_FORM_block1	 ? 1
						: form == DW_FORM_block2 ? 2
									 : 4));
		return 0;
	case DW_FORM_sdata:
	case DW_FORM_udata:
	case DW_FORM_ref_udata:
	case DW_FORM_strx:
	case DW_FORM_addrx:
	case DW_FORM_loclistx:
	case DW_FORM_rnglistx:
		return read_leb(cursor);
	default:
		cursor->failed = true;
		return 0;
	}
}

static inline bool next_attribute(struct cursor *cursor, uint64_t *name, uint64_t *form)
{
	*name = read_leb(cursor);
	*form = read_leb(cursor);
	if (*form == DW_FORM_implicit_const)
		read_leb(cursor);
	return *name || *form;
}

/* Returns the unit's size, or 0. The DIEs' cursor fails for a kind of unit that is not skimmed. */
static size_t read_header(const struct skim_search *search, size_t offset, struct unit *unit)
{
	struct cursor cursor = cursor_at(search->info, offset);
	uint64_t length = read_fixed(&cursor, 4), type = DW_UT_compile, address_size;

	if (cursor.failed || length > (uint64_t)(cursor.end - cursor.at) || length >= 0xfffffff0)
		return 0;
	*unit = (struct unit){ .search = search, .start = cursor.at - 4 };
	cursor.end = cursor.at + length;
	unit->version = read_fixed(&cursor, 2);
	if (unit->version >= 5) {
		type = read_fixed(&cursor, 1);
		address_size = read_fixed(&cursor, 1);
		unit->abbreviations_at = read_fixed(&cursor, 4);
		skip(&cursor, type == DW_UT_skeleton ? 8 : type == DW_UT_type ? 12 : 0);
	} else {
		unit->abbreviations_at = read_fixed(&cursor, 4);
		address_size = read_fixed(&cursor, 1);
	}
	if (cursor.failed)
		return 0;
	cursor.failed = type != DW_UT_compile || address_size != 8 || unit->version < 3 ||
			unit->version > 5;
	unit->dies = cursor;
	return length + 4;
}

size_t skim_unit_size(const struct skim_search *search, size_t offset, size_t *first_die)
{
	struct unit unit;
	size_t size = read_header(search, offset, &unit);

	if (size)
		*first_die = unit.dies.at - search->info.start;
	return size;
}

/* False if such a DIE may take its name from another unit, as after LTO or dwz. */
static bool read_abbreviation(struct cursor *cursor, int wanted_tag, struct abbreviation *made)
{
	uint64_t tag = read_leb(cursor), name, form;
	bool named = false, declared = false, fixed = true, local = true;
	size_t size = 0;

	*made = (struct abbreviation){ .has_children = read_fixed(cursor, 1) };
	made->attributes = cursor->at;
	while (next_attribute(cursor, &name, &form)) {
		if (name == DW_AT_abstract_origin || name == DW_AT_specification)
			local &= form >= DW_FORM_ref1 && form <= DW_FORM_ref_udata;
		if (name == DW_AT_sibling && form == DW_FORM_ref4 && fixed)
			made->sibling_at = size + 1;
		named |= name == DW_AT_name;
		declared |= name == DW_AT_declaration;
		size += form_size(form);
		fixed &= form_size(form) != VARIABLE_SIZE && size < QUICK_REACH - 8;
	}
	made->wanted = (int)tag == wanted_tag && named;
	made->defines = !declared || wanted_tag == DW_TAG_variable;
	made->size = size;
	made->quick = made->sibling_at || (fixed && !made->has_children);
	return local;
}

static bool read_abbreviations(struct unit *unit, bool only_first_die)
{
	struct cursor cursor = cursor_at(unit->search->abbreviations, unit->abbreviations_at);
	struct cursor first = unit->dies;
	uint64_t first_code = read_leb(&first), code;

	unit->table[0] = (struct abbreviation){};
	unit->table_size = 1;
	while ((code = read_leb(&cursor))) {
		if (code >= ABBREVIATION_LIMIT)
			return false;
		while (unit->table_size <= code)
			unit->table[unit->table_size++] = (struct abbreviation){};
		if (!read_abbreviation(&cursor, unit->search->tag, &unit->table[code]) &&
		    !only_first_die)
			return false;
		if (only_first_die && code == first_code)
			break;
	}
	return !cursor.failed;
}

static const char *string_in(struct bytes section, uint64_t offset)
{
	return offset < section.size && !section.start[section.size - 1]
		       ? (const char *)section.start + offset
		       : NULL;
}

static bool name_may_match(const struct unit *unit, uint64_t form, uint64_t value,
			   const uint8_t *raw)
{
	const struct skim_search *search = unit->search;
	const char *name = NULL;

	if (form == DW_FORM_strp) {
		name = string_in(search->strings, value);
	} else if (form == DW_FORM_string) {
		name = (const char *)raw;
	} else if (form == DW_FORM_strx || (form >= DW_FORM_strx1 && form <= DW_FORM_strx4)) {
		struct cursor slot =
			cursor_at(search->string_offsets, unit->string_offsets_base + value * 4);

		value = read_fixed(&slot, 4);
		name = slot.failed ? NULL : string_in(search->strings, value);
	}
	if (!name)
		return true;
	if (strncmp(name, search->name, search->literal_length) != 0)
		return false;
	return search->is_glob ? glob_match(search->name, name) : !name[search->literal_length];
}

static void note_unit_attribute(struct unit *unit, uint64_t name, uint64_t value)
{
	if (name == DW_AT_str_offsets_base)
		unit->string_offsets_base = value;
	if (name == DW_AT_language)
		unit->is_c = language_is_c(value);
	if (name == DW_AT_stmt_list) {
		unit->line_table = value;
		unit->has_line_table = true;
	}
	unit->dies.failed |= name == DW_AT_GNU_dwo_name; /* the rest is in another file */
}

/* Reads one DIE attribute by attribute, and returns whether it may match. */
static bool read_die(struct unit *unit, bool is_first)
{
	const struct bytes *all = &unit->search->abbreviations;
	struct cursor *cursor = &unit->dies, attributes;
	uint64_t code = read_leb(cursor), name, form, sibling = 0;
	const struct abbreviation *abbreviation;

	if (!code && !is_first)
		return false;
	if (code >= unit->table_size || !unit->table[code].attributes)
		return true;
	abbreviation = &unit->table[code];
	attributes = cursor_at(*all, abbreviation->attributes - all->start);
	while (next_attribute(&attributes, &name, &form)) {
		const uint8_t *raw = cursor->at;
		uint64_t value = read_value(cursor, form);

		if (is_first)
			note_unit_attribute(unit, name, value);
		if (cursor->failed || (name == DW_AT_name && abbreviation->wanted &&
				       name_may_match(unit, form, value, raw)))
			return true;
		if (name == DW_AT_sibling && form == DW_FORM_ref4)
			sibling = value;
	}
	if (sibling && unit->is_c && !is_first && sibling >= (uint64_t)(cursor->at - unit->start))
		skip(cursor, sibling - (cursor->at - unit->start));
	return false;
}

/* Passes the DIEs that need no reading. This loop is where the time goes. */
static void hop(struct unit *unit)
{
	const struct abbreviation *table = unit->table;
	size_t at = unit->dies.at - unit->start, end = unit->dies.end - unit->start;
	const uint8_t *start = unit->start;

	while (at + QUICK_REACH < end) {
		size_t code = start[at], next;
		uint32_t sibling;

		if (code >= 0x80 || !table[code].quick)
			break;
		__builtin_prefetch(start + at + 1024);
		__builtin_prefetch(start + at + 1088);
		memcpy(&sibling, start + at + table[code].sibling_at, sizeof(sibling));
		next = table[code].sibling_at ? sibling : at + 1 + table[code].size;
		if (next <= at || next > end)
			break;
		at = next;
	}
	unit->dies.at = start + at;
}

static bool dies_may_match(struct unit *unit)
{
	for (size_t code = 0; code < MAX(unit->table_size, 0x80); code++) {
		struct abbreviation *each = &unit->table[code];

		if (code >= unit->table_size)
			*each = (struct abbreviation){};
		each->wanted &= each->defines || !unit->is_c;
		each->quick &= !each->wanted && (unit->is_c || !each->has_children);
	}
	while (unit->dies.at < unit->dies.end) {
		hop(unit);
		if (unit->dies.at < unit->dies.end && read_die(unit, false))
			return true;
	}
	return unit->dies.failed;
}

/* A file's name is in the line table's header, or four bytes there point to it. */
static bool header_may_match(const struct unit *unit)
{
	const struct skim_search *search = unit->search;
	struct cursor cursor = cursor_at(search->lines, unit->line_table);
	uint64_t length = read_fixed(&cursor, 4), version = read_fixed(&cursor, 2), size;
	const uint8_t *header;

	skip(&cursor, version >= 5 ? 2 : 0);
	size = read_fixed(&cursor, 4);
	header = skip(&cursor, size);
	if (!header || cursor.failed || length >= 0xfffffff0 ||
	    memmem(header, size, search->name, search->literal_length + 1))
		return true;
	for (size_t at = 0; version >= 5 && at + 4 <= size; at++) {
		uint32_t offset;

		memcpy(&offset, header + at, sizeof(offset));
		if (offset < search->line_strings.size && search->names_file[offset])
			return true;
	}
	return false;
}

bool skim_unit_may_match(const struct skim_search *search, size_t offset)
{
	struct abbreviation table[ABBREVIATION_LIMIT];
	struct unit unit;

	if (!read_header(search, offset, &unit) || unit.dies.failed)
		return true;
	unit.table = table;
	if (!read_abbreviations(&unit, !search->tag) || read_die(&unit, true))
		return true;
	return search->tag ? dies_may_match(&unit) : unit.has_line_table && header_may_match(&unit);
}
