#include "symbols/code/unwind.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "symbols/code/insn.h"
#include "symbols/elf/cursor.h"
#include "symbols/elf/pclntab.h"

static void eh_frame_free(void *state)
{
	dwarf_cfi_end(*(Dwarf_CFI **)state);
}

/* NULL if it has none, or is no program. */
static Dwarf_CFI *eh_frame_of(struct image *image)
{
	Dwarf_CFI **table = image_state(image, sizeof(Dwarf_CFI *), eh_frame_free);

	if (!*table && image_kind(image) == IMAGE_PROGRAM)
		*table = dwarf_getcfi_elf(image_file(image)->elf);
	return *table;
}

/* Where a register is saved, from the caller's stack pointer; 0 unless it is on the stack. */
static int64_t saved_at(Dwarf_Frame *frame, int number)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &ops, &count) || count != 2 ||
	    ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
		return 0;
	return (int64_t)ops[1].number;
}

static Dwarf_Frame *frame_in(Dwarf_CFI *table, struct site site)
{
	Dwarf_Frame *frame;

	return table && !dwarf_cfi_addrframe(table, site_link(site).value, &frame) ? frame : NULL;
}

/* Code that was built without unwind tables may have them in its debug data. */
static Dwarf_Frame *debug_frame_at(struct image *image, struct site site)
{
	return frame_in(dwarf_getcfi(image_dwarf(image)), site);
}

static bool read_address(Dwarf_Frame *frame, int *dwarf_register, int64_t *offset)
{
	Dwarf_Op *ops;
	size_t count;

	if (!frame || dwarf_frame_cfa(frame, &ops, &count) || count != 1 ||
	    ops->atom != DW_OP_bregx)
		return false;
	*dwarf_register = (int)ops->number;
	*offset = (int64_t)ops->number2;
	return true;
}

bool frame_address_at(struct image *image, struct site site, int *dwarf_register, int64_t *offset)
{
	_free_ Dwarf_Frame *first = debug_frame_at(image, site), *second = NULL;

	if (read_address(first, dwarf_register, offset))
		return true;
	second = frame_in(eh_frame_of(image), site);
	return read_address(second, dwarf_register, offset);
}

/* Not so in the outermost frame, and where another register has it for a while. */
static bool link_register_holds(const struct arch *arch, Dwarf_Frame *frame)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	return dwarf_frame_info(frame, NULL, NULL, NULL) == arch->return_address &&
	       !dwarf_frame_register(frame, arch->return_address, room, &ops, &count) && !count &&
	       !ops;
}

static bool read_layout(const struct arch *arch, Dwarf_Frame *frame, struct frame_layout *layout)
{
	int64_t size;
	int base;

	if (!read_address(frame, &base, &size) ||
	    (base != arch->frame_pointer && base != arch->stack_pointer))
		return false;
	*layout = (struct frame_layout){ base == arch->frame_pointer, size,
					 saved_at(frame, arch->frame_pointer),
					 saved_at(frame, arch->return_address) };
	if (arch_has_link_register(arch))
		return layout->return_address || link_register_holds(arch, frame);
	return layout->return_address == -arch->frame_at_entry;
}

/*
 * A Go function that has a frame keeps the frame pointer just below its return address. It saves a
 * link register at the frame's lower end.
 */
static bool go_layout_at(struct image *image, struct site site, struct frame_layout *layout)
{
	int64_t word = image_arch(image)->frame_at_entry, size;

	if (!pclntab_frame_size(image, site, &size))
		return false;
	*layout = (struct frame_layout){ false, size + word, size ? -2 * word : 0,
					 word ? -word : -size };
	return true;
}

bool frame_layout_at(struct image *image, struct site site, struct frame_layout *layout)
{
	_free_ Dwarf_Frame *frame = frame_in(eh_frame_of(image), site_past_padding(image, site));

	if (!frame && go_layout_at(image, site, layout))
		return true;
	if (!frame && eh_frame_of(image))
		frame = debug_frame_at(image, site);
	return read_layout(image_arch(image), frame, layout);
}

enum frame_state frame_state_at(struct image *image, struct site site)
{
	enum frame_state state = image_kind(image) == IMAGE_PROGRAM
					 ? FRAME_UNKNOWN
					 : orc_frame_state_at(image, site);
	const struct arch *arch = image_arch(image);
	_free_ Dwarf_Frame *frame = NULL;
	struct frame_layout layout;

	if (state != FRAME_UNKNOWN)
		return state;
	if (go_layout_at(image, site, &layout))
		return layout.size == arch->frame_at_entry ? FRAME_EMPTY : FRAME_OPEN;
	site = site_past_padding(image, site);
	frame = frame_in(eh_frame_of(image), site) ?: debug_frame_at(image, site);
	if (!frame)
		return FRAME_UNKNOWN;
	return read_layout(arch, frame, &layout) && !layout.from_frame_pointer &&
			       layout.size == arch->frame_at_entry
		       ? FRAME_EMPTY
		       : FRAME_OPEN;
}

/* What one entry of .eh_frame covers, as link addresses. */
struct described_code {
	uint64_t start, end;
};

struct code_index {
	ARRAY_OF(struct described_code);
	bool is_read;
};

/* Every compiler writes an entry's start as 4 bytes of distance from there, and then its size. */
static void read_code_index(struct image *image, struct code_index *index)
{
	const struct section *section = image_section_named(image, ".eh_frame");
	struct cursor entries =
		section ? cursor_at((struct bytes){ section->bytes, section->size }, 0)
			: (struct cursor){};

	index->is_read = true;
	while (section && entries.at < entries.end) {
		struct cursor entry = take_bytes(&entries, read_fixed(&entries, sizeof(uint32_t)));
		bool is_common = !read_fixed(&entry, sizeof(uint32_t));
		uint64_t start =
			section->link_start + ((uintptr_t)entry.at - (uintptr_t)section->bytes);
		uint64_t size;

		start += (int32_t)read_fixed(&entry, sizeof(int32_t));
		size = read_fixed(&entry, sizeof(uint32_t));
		if (!is_common && size)
			array_push(index, (struct described_code){ start, start + size });
	}
	array_sort_by(index, start);
}

static void code_index_free(void *state)
{
	array_free(state);
}

/* Not by .eh_frame_hdr, which a static program lacks. */
bool function_start(struct image *image, struct site site, struct site *start)
{
	struct code_index *index = image_state(image, sizeof(*index), code_index_free);
	const struct symbol *symbol = image_symbol_at(image, site);
	uint64_t address = site_link(site).value;
	size_t before;

	if (symbol) {
		*start = symbol->site;
		return true;
	}
	if (!index->is_read && image_kind(image) == IMAGE_PROGRAM)
		read_code_index(image, index);
	before = array_partition_point(code, index, code->start <= address);
	return before && address < index->items[before - 1].end &&
	       image_site_at(image, (struct link_address){ index->items[before - 1].start }, start);
}
