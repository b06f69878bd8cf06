#include "symbols/dwarf/skim_unit.h"

#include <ctype.h>

#include "symbols/dwarf/debuginfo.h"
#include "symbols/dwarf/line_header.h"

#define ABBREVIATION_LIMIT 2048
/* The end of a unit is read by the careful path, so that the quick one needs no bounds checks. */
#define QUICK_REACH 256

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
	return search->is_glob ? glob_matches(search->name, name) : !name[search->literal_length];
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
	struct line_header header;
	size_t size;

	if (!line_header_read(search->lines, unit->line_table, &header))
		return true;
	size = header.tables.end - header.tables.at;
	if (memmem(header.tables.at, size, search->name, search->literal_length + 1))
		return true;
	for (size_t at = 0; header.version >= 5 && at + 4 <= size; at++) {
		uint32_t offset;

		memcpy(&offset, header.tables.at + at, sizeof(offset));
		if (offset < search->line_strings.size && search->names_file[offset])
			return true;
	}
	return false;
}

/* Whether the four bytes of @value occur anywhere. The first two are looked for in bulk. */
WITH_WIDEST_VECTORS static bool holds_word(const uint8_t *at, const uint8_t *end, uint32_t value)
{
	typedef uint8_t block __attribute__((vector_size(32), aligned(1), may_alias));
	typedef uint64_t words __attribute__((vector_size(32)));
	const size_t stride = 8 * sizeof(block);

	for (; (size_t)(end - at) >= stride + sizeof(value); at += stride) {
		words found = {};

		for (size_t i = 0; i < stride; i += sizeof(block)) {
			__builtin_prefetch(at + i + 4096);
			found |= (words)((*(const block *)(at + i) == (uint8_t)value) &
					 (*(const block *)(at + i + 1) == (uint8_t)(value >> 8)) &
					 (*(const block *)(at + i + 2) == (uint8_t)(value >> 16)));
		}
		if ((found[0] | found[1] | found[2] | found[3]) &&
		    memmem(at, stride + sizeof(value) - 1, &value, sizeof(value)))
			return true;
	}
	return memmem(at, end - at, &value, sizeof(value));
}

/*
 * In a unit from gcc's C compiler, a name of four letters or more is an offset into the strings,
 * and a copy's origin is in the same unit. Its first attribute is the compiler's name.
 */
static bool lacks_name(const struct unit *unit)
{
	const struct skim_search *search = unit->search;
	struct cursor first = unit->dies;
	const char *producer;

	if (search->offset_count < 0)
		return false;
	read_leb(&first);
	producer = string_in(search->strings, read_fixed(&first, 4));
	if (!producer || !str_starts(producer, "GNU C") || !isdigit((unsigned char)producer[5]) ||
	    strstr(producer, "-fno-merge-debug-strings") || strstr(producer, "-gsplit-dwarf"))
		return false;
	for (int i = 0; i < search->offset_count; i++)
		if (holds_word(unit->dies.at, unit->dies.end, search->offsets[i]))
			return false;
	return true;
}

bool skim_unit_may_match(const struct skim_search *search, size_t offset)
{
	struct abbreviation table[ABBREVIATION_LIMIT];
	struct unit unit;

	if (!read_header(search, offset, &unit) || unit.dies.failed)
		return true;
	if (lacks_name(&unit))
		return false;
	unit.table = table;
	if (!read_abbreviations(&unit, !search->tag) || read_die(&unit, true))
		return true;
	return search->tag ? dies_may_match(&unit) : unit.has_line_table && header_may_match(&unit);
}
