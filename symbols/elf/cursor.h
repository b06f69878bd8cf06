/* Reads raw DWARF within bounds, where libdw is too slow. 32-bit DWARF, little-endian. */
#pragma once

#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "symbols/elf/elf_file.h"

#define VARIABLE_SIZE (-1)

struct bytes {
	const uint8_t *start;
	size_t size;
};

/* Once it has failed, it reads zeros. */
struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct bytes section_bytes(struct elf_file *file, const char *name)
{
	const Elf_Data *data = elf_file_debug_data(file, name);

	return data ? (struct bytes){ data->d_buf, data->d_size } : (struct bytes){};
}

static inline const uint8_t *skip(struct cursor *cursor, uint64_t size)
{
	const uint8_t *start = cursor->at;

	if (size > (uint64_t)(cursor->end - start) || !start) {
		cursor->failed = true;
		cursor->at = cursor->end;
		return NULL;
	}
	cursor->at += size;
	return start;
}

static inline uint64_t read_fixed(struct cursor *cursor, size_t size)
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

static inline struct cursor cursor_at(struct bytes section, uint64_t offset)
{
	if (!section.start || offset > section.size)
		return (struct cursor){ .failed = true };
	return (struct cursor){ section.start + offset, section.start + section.size, false };
}

/* Passes @size bytes, and gives a cursor for just those. */
static inline struct cursor take_bytes(struct cursor *cursor, uint64_t size)
{
	const uint8_t *start = skip(cursor, size);

	return cursor->failed ? (struct cursor){ .failed = true }
			      : (struct cursor){ start, cursor->at, false };
}

/* The length that starts a unit, which also tells 64-bit DWARF from 32-bit. */
static inline uint64_t read_initial_length(struct cursor *cursor, uint8_t *offset_size)
{
	uint64_t length = read_fixed(cursor, 4);

	*offset_size = length == DWARF3_LENGTH_64_BIT ? 8 : 4;
	return *offset_size == 8 ? read_fixed(cursor, 8) : length;
}

static inline int form_size(uint64_t form)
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
static inline uint64_t read_value(struct cursor *cursor, uint64_t form)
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

static inline const char *string_in(struct bytes section, uint64_t offset)
{
	return offset < section.size && !section.start[section.size - 1]
		       ? (const char *)section.start + offset
		       : NULL;
}
