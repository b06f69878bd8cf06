#include "symbols/dwarf/line_table.h"

#include "symbols/dwarf/line_header.h"
#include "util/array.h"

#define ROWS_PER_BOOKMARK 128

/* The registers just after a row, and where the program goes on. */
struct machine {
	const uint8_t *next;
	struct line_state row;
	bool sequence_ended;
};

/* Its rows cover the addresses from its machine's up to @end. */
struct bookmark {
	struct machine machine;
	uint64_t end;
};

struct line_table {
	struct line_header header;
	ARRAY(struct bookmark) bookmarks; /* by address, and none overlap */
};

static uint32_t read_signed_leb(struct cursor *cursor)
{
	const uint8_t *start = cursor->at;
	uint32_t value = read_leb(cursor);
	size_t bits = 7 * (size_t)(cursor->at - start);

	return bits && bits < 32 && cursor->at[-1] & 0x40 ? value | UINT32_MAX << bits : value;
}

static inline void advance(const struct line_header *header, struct line_state *row, uint64_t steps)
{
	row->address += steps * header->instruction_unit;
	row->view = steps ? 0 : row->view;
}

static void run_extended(struct cursor *cursor, struct machine *machine)
{
	uint64_t size = read_leb(cursor);
	struct cursor operands = *cursor;
	uint64_t opcode = skip(cursor, size) && size ? read_fixed(&operands, 1) : 0;

	if (opcode == DW_LNE_end_sequence) {
		machine->sequence_ended = true;
	} else if (opcode == DW_LNE_set_address) {
		machine->row.address = read_fixed(&operands, size - 1);
		machine->row.view = 0;
	}
}

/* Returns whether it made a row. */
static bool run_standard(const struct line_header *header, struct cursor *cursor, uint8_t opcode,
			 struct machine *machine)
{
	struct line_state *row = &machine->row;

	switch (opcode) {
	case 0:
		run_extended(cursor, machine);
		return machine->sequence_ended;
	case DW_LNS_copy:
		return true;
	case DW_LNS_advance_pc:
		advance(header, row, read_leb(cursor));
		break;
	case DW_LNS_advance_line:
		row->line += read_signed_leb(cursor);
		break;
	case DW_LNS_set_file:
		row->file = read_leb(cursor);
		break;
	case DW_LNS_set_column:
		row->column = read_leb(cursor);
		break;
	case DW_LNS_negate_stmt:
		row->is_stmt = !row->is_stmt;
		break;
	case DW_LNS_const_add_pc:
		advance(header, row, (UINT8_MAX - header->first_special) / header->line_range);
		break;
	case DW_LNS_fixed_advance_pc: /* the one advance that does not start the views again */
		row->address += read_fixed(cursor, 2);
		break;
	default:
		for (uint8_t count = header->operand_counts[opcode - 1]; count; count--)
			read_leb(cursor);
	}
	return false;
}

/* False at the program's end, and if @cursor fails. */
static inline bool next_row(const struct line_header *header, struct cursor *cursor,
			    struct machine *machine)
{
	machine->row.view++;
	if (machine->sequence_ended)
		*machine = (struct machine){
			.row = { .file = 1, .line = 1, .is_stmt = header->default_is_stmt }
		};
	while (cursor->at < cursor->end && !cursor->failed) {
		uint8_t opcode = *cursor->at++;

		if (opcode >= header->first_special) {
			opcode -= header->first_special;
			advance(header, &machine->row, opcode / header->line_range);
			machine->row.line += header->line_base + opcode % header->line_range;
		} else if (!run_standard(header, cursor, opcode, machine)) {
			continue;
		}
		machine->next = cursor->at;
		return true;
	}
	return false;
}

/*
 * Returns whether the sequence's addresses only go up. A bookmark starts at the first row of an
 * address. Rows at the sequence's very end describe no code, and get none.
 */
static bool bookmark_sequence(struct line_table *table, struct cursor *cursor,
			      struct machine *machine)
{
	struct bookmark open = { *machine, machine->row.address };
	bool ascends = true;

	for (size_t rows = 1; !machine->sequence_ended; rows++) {
		uint64_t previous = open.end;

		if (!next_row(&table->header, cursor, machine))
			return false;
		open.end = machine->row.address;
		ascends &= open.end >= previous;
		if (machine->sequence_ended ? open.end > open.machine.row.address
					    : rows >= ROWS_PER_BOOKMARK && open.end > previous) {
			array_push(&table->bookmarks, open);
			open.machine = *machine;
			rows = 0;
		}
	}
	return ascends;
}

static int compare_bookmarks(const void *left, const void *right)
{
	const struct bookmark *a = left, *b = right;

	return compare_numbers(a->machine.row.address, b->machine.row.address)
		       ?: compare_numbers((uintptr_t)a->machine.next, (uintptr_t)b->machine.next);
}

/* A linker that folds functions can leave a sequence for each. The first stays. */
static void drop_overlaps(struct line_table *table)
{
	size_t kept = 0;

	array_for_each(bookmark, &table->bookmarks)
		if (!kept || bookmark->machine.row.address >= table->bookmarks.items[kept - 1].end)
			table->bookmarks.items[kept++] = *bookmark;
	table->bookmarks.count = kept;
}

struct line_table *line_table_read(struct bytes lines, uint64_t offset, line_sequence_test *is_live,
				   void *context)
{
	struct line_table *table = xcalloc(1, sizeof(*table));
	struct machine machine = { .sequence_ended = true };
	struct cursor cursor = { .failed = true };

	if (line_header_read(lines, offset, &table->header))
		cursor = table->header.program;
	while (next_row(&table->header, &cursor, &machine)) {
		size_t before = table->bookmarks.count;
		uint64_t start = machine.row.address;

		if (!bookmark_sequence(table, &cursor, &machine) || !is_live(start, context))
			table->bookmarks.count = before;
	}
	if (cursor.failed) {
		line_table_free(table);
		return NULL;
	}
	array_sort(&table->bookmarks, compare_bookmarks);
	drop_overlaps(table);
	return table;
}

void line_table_free(struct line_table *table)
{
	if (table)
		array_free(&table->bookmarks);
	free(table);
}

static size_t bookmarks_up_to(const struct line_table *table, uint64_t address)
{
	return array_partition_point(each, &table->bookmarks, each->machine.row.address <= address);
}

bool line_table_find(const struct line_table *table, uint64_t address, struct line_state *row)
{
	size_t before = bookmarks_up_to(table, address);
	struct machine machine;
	struct cursor cursor;

	if (!before || address >= table->bookmarks.items[before - 1].end)
		return false;
	machine = table->bookmarks.items[before - 1].machine;
	cursor = (struct cursor){ machine.next, table->header.program.end, false };
	do
		*row = machine.row;
	while (next_row(&table->header, &cursor, &machine) && machine.row.address <= address);
	return true;
}

void line_table_visit(const struct line_table *table, uint64_t start, uint64_t end,
		      line_row_visitor *visit, void *context)
{
	for (size_t i = MAX(bookmarks_up_to(table, start), 1) - 1; i < table->bookmarks.count;
	     i++) {
		const struct bookmark *bookmark = &table->bookmarks.items[i];
		struct machine machine = bookmark->machine;
		struct cursor cursor = { machine.next, table->header.program.end, false };

		while (machine.row.address < bookmark->end) {
			struct line_state row = machine.row;

			if (row.address >= end || !next_row(&table->header, &cursor, &machine))
				return;
			if (row.address >= start)
				visit(&row, machine.row.address, context);
		}
	}
}
