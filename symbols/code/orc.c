/* The kernel's own unwind tables, which also cover its assembly. */
#include "symbols/code/unwind.h"
#include "symbols/elf/reloc.h"

#define ORC_ENTRY_LIMIT 16

static struct site table_start(struct image *image, const char *section, const char *symbol)
{
	struct site site = { image_section_named(image, section), 0 };
	const struct symbol *found = site.section ? NULL : image_unique_symbol(image, symbol);

	return found ? found->site : site;
}

/* vmlinux's table is sorted when it is built. */
static bool search_sorted(struct image *image, struct site site, size_t *index)
{
	struct site table = table_start(image, ".orc_unwind_ip", "__start_orc_unwind_ip");
	const struct symbol *stop = image_unique_symbol(image, "__stop_orc_unwind_ip");
	size_t low = 0, high;
	int32_t distance;

	if (!table.section || !stop)
		return false;
	high = (site_link(stop->site).value - site_link(table).value) / sizeof(distance);
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		struct site field = site_add(table, middle * sizeof(distance));

		if (image_read(image, field, &distance, sizeof(distance)) != sizeof(distance))
			return false;
		if (site_link(field).value + distance <= site_link(site).value)
			low = middle + 1;
		else
			high = middle;
	}
	*index = low - 1;
	return low;
}

static bool search_relocations(struct image *image, struct site site, size_t *index)
{
	const struct section *table = image_section_named(image, ".orc_unwind_ip");
	size_t count = 0;
	const struct relocation *all = table ? image_relocations(image, table, &count) : NULL;
	uint64_t nearest = UINT64_MAX;

	for (size_t i = 0; i < count; i++) {
		uint64_t start = all[i].target.offset + all[i].addend;

		if (all[i].target.section == site.section && start <= site.offset &&
		    site.offset - start < nearest) {
			nearest = site.offset - start;
			*index = all[i].offset / sizeof(int32_t);
		}
	}
	return nearest != UINT64_MAX;
}

enum frame_state orc_frame_state_at(struct image *image, struct site site)
{
	struct site table = table_start(image, ".orc_unwind", "__start_orc_unwind");
	const struct arch *arch = image_arch(image);
	size_t index = 0, size = arch->kernel.orc_entry_size;
	uint8_t entry[ORC_ENTRY_LIMIT];
	int64_t frame_size;

	if (!size || !table.section ||
	    !(image_kind(image) == IMAGE_VMLINUX ? search_sorted : search_relocations)(image, site,
										       &index) ||
	    image_read(image, site_add(table, index * size), entry, size) != size ||
	    !arch->kernel.orc_frame_size(entry, &frame_size))
		return FRAME_UNKNOWN;
	return frame_size == arch->frame_at_entry ? FRAME_EMPTY : FRAME_OPEN;
}
