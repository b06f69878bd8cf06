#include "symbols/patched.h"

#include "symbols/image_private.h"

/* Each entry starts with the 32-bit distance from itself to its instruction. */
static const struct table {
	const char *section;	  /* in a module */
	const char *start, *stop; /* in vmlinux */
	size_t entry_size;
} tables[] = {
	{ "__jump_table", "__start___jump_table", "__stop___jump_table", 16 },
	{ ".static_call_sites", "__start_static_call_sites", "__stop_static_call_sites", 8 },
};

static void add_site(struct image *image, uint64_t link)
{
	map_add(&image->patched, &link, sizeof(link));
}

static void read_module_table(struct image *image, const struct table *table)
{
	const struct section *section = image_section_named(image, table->section);
	size_t count = 0;
	const struct relocation *all = section ? image_relocations(image, section, &count) : NULL;

	for (size_t i = 0; i < count; i++)
		if (!(all[i].offset % table->entry_size) && all[i].target.section)
			add_site(image, site_link(all[i].target).value + all[i].addend);
}

static void read_vmlinux_table(struct image *image, const struct table *table)
{
	const struct symbol *start = image_unique_symbol(image, table->start);
	const struct symbol *stop = image_unique_symbol(image, table->stop);
	int32_t distance;

	if (!start || !stop || !start->site.section->bytes)
		return;
	for (struct site at = start->site;
	     site_link(at).value < site_link(stop->site).value &&
	     image_read(image, at, &distance, sizeof(distance)) == sizeof(distance);
	     at.offset += table->entry_size)
		add_site(image, site_link(at).value + distance);
}

bool image_patches_site(struct image *image, struct site site)
{
	uint64_t link = site_link(site).value;

	for (size_t i = 0; !image->patched_read && i < ARRAY_SIZE(tables); i++) {
		if (image->kind == IMAGE_MODULE)
			read_module_table(image, &tables[i]);
		else
			read_vmlinux_table(image, &tables[i]);
	}
	image->patched_read = true;
	return map_find(&image->patched, &link, sizeof(link));
}
