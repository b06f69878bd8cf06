#include "symbols/dwarf/dwp.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "symbols/elf/cursor.h"
#include "util/file.h"

/* The index's number for each section, in GNU's version 2 and in DWARF 5. 0 if units share it. */
static const struct {
	const char *name;
	uint32_t gnu_column, column;
} kinds[] = {
	{ ".debug_info.dwo", 1, 1 },	    { ".debug_abbrev.dwo", 3, 3 },
	{ ".debug_line.dwo", 4, 4 },	    { ".debug_loc.dwo", 5, UINT32_MAX },
	{ ".debug_str.dwo", 0, 0 },	    { ".debug_loclists.dwo", UINT32_MAX, 5 },
	{ ".debug_types.dwo", 2, 2 },	    { ".debug_rnglists.dwo", UINT32_MAX, 8 },
	{ ".debug_str_offsets.dwo", 6, 6 },
};

#define KIND_COUNT ARRAY_SIZE(kinds)

/* How the file in memory starts. The last section holds the sections' names. */
struct front {
	Elf64_Ehdr header;
	Elf64_Shdr sections[1 + KIND_COUNT + 1];
	char names[1 + KIND_COUNT + 1][32];
};

struct unit_index {
	uint32_t version, column_count, unit_count, slot_count;
	struct cursor ids, rows, columns, offsets, sizes;
};

struct dwp {
	int fd;
	struct front whole;
	uint8_t *index_bytes; /* NULL for a .dwo */
	struct unit_index index;
};

static struct error *read_index(struct dwp *dwp, struct bytes bytes)
{
	struct unit_index *index = &dwp->index;
	struct cursor cursor;
	uint64_t cells;

	dwp->index_bytes = xmemdup(bytes.start, bytes.size);
	cursor = cursor_at((struct bytes){ dwp->index_bytes, bytes.size }, 0);
	index->version = read_fixed(&cursor, 4);
	index->column_count = read_fixed(&cursor, 4);
	index->unit_count = read_fixed(&cursor, 4);
	index->slot_count = read_fixed(&cursor, 4);
	cells = (uint64_t)index->column_count * index->unit_count;
	index->ids = take_bytes(&cursor, index->slot_count * 8ULL);
	index->rows = take_bytes(&cursor, index->slot_count * 4ULL);
	index->columns = take_bytes(&cursor, index->column_count * 4ULL);
	index->offsets = take_bytes(&cursor, MIN(cells, UINT32_MAX) * 4);
	index->sizes = take_bytes(&cursor, MIN(cells, UINT32_MAX) * 4);
	if (cursor.failed || (index->version != 2 && index->version != 5))
		return error_failed("its index of units is damaged");
	return NULL;
}

static uint64_t element(struct cursor table, uint64_t index, size_t size)
{
	skip(&table, index * size);
	return read_fixed(&table, size);
}

/* The unit's row, counted from 1; or 0. The table is a hash with open addressing. */
static uint64_t find_row(const struct unit_index *index, uint64_t id)
{
	uint64_t mask = index->slot_count - 1ULL, slot = id & mask, step = (id >> 32 & mask) | 1;

	for (uint32_t tries = 0; tries < index->slot_count; tries++, slot = (slot + step) & mask) {
		uint64_t row = element(index->rows, slot, 4);

		if (!row || element(index->ids, slot, 8) == id)
			return row <= index->unit_count ? row : 0;
	}
	return 0;
}

static void filter(const struct unit_index *index, uint64_t row, uint32_t column,
		   Elf64_Shdr *section)
{
	uint64_t offset = 0, size = 0;

	for (uint64_t i = 0; i < index->column_count; i++) {
		if (element(index->columns, i, 4) != column)
			continue;
		offset = element(index->offsets, (row - 1) * index->column_count + i, 4);
		size = element(index->sizes, (row - 1) * index->column_count + i, 4);
	}
	section->sh_size = offset + size <= section->sh_size ? size : 0;
	section->sh_offset += section->sh_size ? offset : 0;
}

static struct error *copy_sections(struct dwp *dwp, struct elf_file *file)
{
	struct front *front = &dwp->whole;
	uint64_t at = sizeof(*front);

	front->header = file->header;
	front->header.e_phoff = front->header.e_phnum = 0;
	front->header.e_shoff = offsetof(struct front, sections);
	front->header.e_shnum = ARRAY_SIZE(front->sections);
	front->header.e_shstrndx = KIND_COUNT + 1;
	front->sections[KIND_COUNT + 1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
							.sh_offset = offsetof(struct front, names),
							.sh_size = sizeof(front->names) };
	TRY(file_write_fd(dwp->fd, "a file in memory", front, sizeof(*front)));
	for (size_t i = 0; i < KIND_COUNT; i++) {
		struct bytes bytes = section_bytes(file, kinds[i].name);

		snprintf(front->names[i + 1], sizeof(front->names[0]), "%s", kinds[i].name);
		front->sections[i + 1] = (Elf64_Shdr){ .sh_name = (i + 1) * sizeof(front->names[0]),
						       .sh_type = SHT_PROGBITS,
						       .sh_offset = at,
						       .sh_size = bytes.size };
		TRY(file_write_fd(dwp->fd, "a file in memory", bytes.start, bytes.size));
		at += bytes.size;
	}
	return NULL;
}

struct error *dwp_new(struct elf_file *file, struct dwp **dwp)
{
	_cleanup_(dwp_freep) struct dwp *made = xcalloc(1, sizeof(*made));
	struct bytes index;

	made->fd = memfd_create("dwo", MFD_CLOEXEC);
	if (made->fd < 0)
		return error_errno(errno, "cannot make a file in memory");
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		TRY(elf_file_inflate(file, section));
	index = section_bytes(file, ".debug_cu_index");
	if (index.start)
		TRY(read_index(made, index));
	TRY(copy_sections(made, file));
	*dwp = take(made);
	return NULL;
}

void dwp_free(struct dwp *dwp)
{
	if (!dwp)
		return;
	if (dwp->fd >= 0)
		close(dwp->fd);
	free(dwp->index_bytes);
	free(dwp);
}

int dwp_select(struct dwp *dwp, uint64_t unit_id)
{
	uint64_t row = find_row(&dwp->index, unit_id);
	struct front front = dwp->whole;

	if (dwp->index_bytes && !row)
		return -1;
	for (size_t i = 0; row && i < KIND_COUNT; i++)
		if (kinds[i].column)
			filter(&dwp->index, row,
			       dwp->index.version == 2 ? kinds[i].gnu_column : kinds[i].column,
			       &front.sections[i + 1]);
	return pwrite(dwp->fd, &front, sizeof(front), 0) == sizeof(front) ? dwp->fd : -1;
}
