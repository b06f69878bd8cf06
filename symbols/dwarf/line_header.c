#include "symbols/dwarf/line_header.h"

bool line_header_read(struct bytes lines, uint64_t offset, struct line_header *header)
{
	struct cursor cursor = cursor_at(lines, offset), fields;
	uint64_t length = read_initial_length(&cursor, &header->offset_size);

	cursor = take_bytes(&cursor, length);
	header->version = read_fixed(&cursor, 2);
	skip(&cursor, header->version >= 5 ? 2 : 0); /* the sizes of addresses and segments */
	length = read_fixed(&cursor, header->offset_size);
	fields = take_bytes(&cursor, length);
	header->instruction_unit = read_fixed(&fields, 1);
	if (header->version < 2 || header->version > 5 ||
	    (header->version >= 4 && read_fixed(&fields, 1) > 1))
		return false;
	header->default_is_stmt = read_fixed(&fields, 1);
	header->line_base = (int8_t)read_fixed(&fields, 1);
	header->line_range = read_fixed(&fields, 1);
	header->first_special = read_fixed(&fields, 1);
	header->operand_counts = skip(&fields, header->first_special - 1ULL);
	header->tables = fields;
	header->program = cursor;
	return header->line_range && !fields.failed;
}
