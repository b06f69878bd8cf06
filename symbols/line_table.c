#include "symbols/line_table.h"

#include "util/array.h"

#define ROWS_PER_BOOKMARK 128

/* The registers that matter here, just after a row, and where the program goes on. */
struct machine {
	const uint8_t *next;
	uint64_t address;
	struct line_position position;
	bool sequence_ended;
};

/* Its rows cover the addresses from its machine's up to @end. */
struct bookmark {
	struct machine machine;
	uint64_t end;
};

struct line_table {
	const uint8_t *end;
	const uint8_t *operand_counts; /* of the standard opcodes, from 1 on */
	uint8_t first_special, line_range;
	int8_t line_base;
	struct {
		ARRAY_OF(struct bookmark);
	} bookmarks; /* by address */
};

static uint32_t read_signed_leb(struct cursor *cursor)
{
	const uint8_t *start = cursor->at;
	uint32_t value = read_leb(cursor);
	size_t bits = 7 * (size_t)(cursor->at - start);

	return bits && bits < 32 && cursor->at[-1] & 0x40 ? value | UINT32_MAX << bits : value;
}

static void run_extended(struct cursor *cursor, struct machine *machine)
{
	uint64_t size = read_leb(cursor);
	struct cursor operands = *cursor;
	uint64_t opcode = skip(cursor, size) && size ? read_fixed(&operands, 1) : 0;

	if (opcode == DW_LNE_end_sequence)
		machine->sequence_ended = true;
	else if (opcode == DW_LNE_set_address)
		machine->address = read_fixed(&operands, size - 1);
	else if (opcode == DW_LNE_define_file) /* the header's list of files is not all */
		cursor->failed = true;
}

/* Returns whether it made a row. */
static bool run_standard(const struct line_table *table, struct cursor *cursor, uint8_t opcode,
			 struct machine *machine)
{
	switch (opcode) {
	case 0:
		run_extended(cursor, machine);
		return machine->sequence_ended;
	case DW_LNS_copy:
		return true;
	case DW_LNS_advance_pc:
		machine->address += read_leb(cursor);
		break;
	case DW_LNS_advance_line:
		machine->position.line += read_signed_leb(cursor);
		break;
	case DW_LNS_set_file:
		machine->position.file = read_leb(cursor);
		break;
	case DW_LNS_const_add_pc:
		machine->address += (UINT8_MAX - table->first_special) / table->line_range;
		break;
	case DW_LNS_fixed_advance_pc:
		machine->address += read_fixed(cursor, 2);
		break;
	default:
		for (uint8_t count = table->operand_counts[opcode - 1]; count; count--)
			read_leb(cursor);
	}
	return false;
}

/* False at the program's end, and if @cursor fails. */
static inline bool next_row(const struct line_table *table, struct cursor *cursor,
			    struct machine *machine)
{
	if (machine->sequence_ended)
		*machine = (struct machine){ .position = { 1, 1 } };
	while (cursor->at < cursor->end && !cursor->failed) {
		uint8_t opcode = *cursor->at++;

		if (opcode >= table->first_special) {
			opcode -= table->first_special;
			machine->address += opcode / table->line_range;
			machine->position.line += table->line_base + opcode % table->line_range;
		} else if (!run_standard(table, cursor, opcode, machine)) {
			continue;
		}
		machine->next = cursor->at;
		return true;
	}
	return false;
}

/* Leaves @cursor around the program. Only instructions that are counted in bytes are understood. */
static bool read_header(struct cursor *cursor, struct line_table *table)
{
	uint64_t length = read_fixed(cursor, 4), version, header_size;
	struct cursor header;

	if (length >= 0xfffffff0 || length > (uint64_t)(cursor->end - cursor->at))
		return false;
	table->end = cursor->end = cursor->at + length;
	version = read_fixed(cursor, 2);
	skip(cursor, version >= 5 ? 2 : 0);
	header_size = read_fixed(cursor, 4);
	header = *cursor;
	skip(cursor, header_size);
	if (version < 2 || version > 5 || read_fixed(&header, 1) != 1 ||
	    (version >= 4 && read_fixed(&header, 1) != 1))
		return false;
	skip(&header, 1); /* whether rows start as statements */
	table->line_base = (int8_t)read_fixed(&header, 1);
	table->line_range = read_fixed(&header, 1);
	table->first_special = read_fixed(&header, 1);
	table->operand_counts = skip(&header, table->first_special - 1ULL);
	return table->line_range && !header.failed && !cursor->failed;
}

/* False if a sequence's addresses go backwards, or it has no end. */
static bool place_bookmarks(struct line_table *table, struct cursor *cursor)
{
	struct machine machine = { .sequence_ended = true };
	struct bookmark open = {};
	bool discarded = false; /* the linker points such code at 0 */
	size_t rows = 0;

	while (next_row(table, cursor, &machine)) {
		if (rows && machine.address < open.end)
			return false;
		discarded = rows ? discarded : !machine.address;
		open.end = machine.address;
		if (rows % ROWS_PER_BOOKMARK == 0 || machine.sequence_ended) {
			if (rows && !discarded && open.machine.address < open.end)
				array_push(&table->bookmarks, open);
			open.machine = machine;
		}
		rows = machine.sequence_ended ? 0 : rows + 1;
	}
	return !rows && !cursor->failed;
}

static int compare_bookmarks(const void *a, const void *b)
{
	return compare_numbers(((const struct bookmark *)a)->machine.address,
			       ((const struct bookmark *)b)->machine.address);
}

struct line_table *line_table_read(struct bytes lines, uint64_t offset)
{
	struct line_table *table = xcalloc(1, sizeof(*table));
	struct cursor cursor = cursor_at(lines, offset);

	if (cursor.failed || !read_header(&cursor, table) || !place_bookmarks(table, &cursor)) {
		line_table_free(table);
		return NULL;
	}
	array_sort(&table->bookmarks, compare_bookmarks);
	return table;
}

void line_table_free(struct line_table *table)
{
	if (table)
		array_free(&table->bookmarks);
	free(table);
}

bool line_table_find(const struct line_table *table, uint64_t address,
		     struct line_position *position)
{
	struct bookmark key = { .machine.address = address };
	size_t before = array_upper_bound(&key, table->bookmarks.items, table->bookmarks.count,
					  sizeof(key), compare_bookmarks);
	struct machine machine;
	struct cursor cursor;

	if (!before || address >= table->bookmarks.items[before - 1].end)
		return false;
	machine = table->bookmarks.items[before - 1].machine;
	cursor = (struct cursor){ machine.next, table->end, false };
	do
		*position = machine.position;
	while (next_row(table, &cursor, &machine) && machine.address <= address);
	return true;
}
