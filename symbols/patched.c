#include "symbols/patched.h"

#include <sys/param.h>

#include "symbols/image_private.h"

/* Each entry starts with its instruction. In the first table, the jump's target follows. */
static const struct table {
	const char *section;	  /* in a module */
	const char *start, *stop; /* in vmlinux */
	size_t entry_size;
} tables[] = {
	{ "__jump_table", "__start___jump_table", "__stop___jump_table", 16 },
	{ ".static_call_sites", "__start_static_call_sites", "__stop_static_call_sites", 8 },
};

/* A field that holds the distance from itself to an instruction. */
static bool read_field(struct image *image, struct site field, struct site *site)
{
	const struct relocation *relocation = image_relocation_in(image, field, sizeof(int32_t));
	int32_t distance;

	if (relocation) {
		*site = site_add(relocation->target, relocation->addend);
		return site->section;
	}
	return image_read(image, field, &distance, sizeof(distance)) == sizeof(distance) &&
	       image_site_at(image, (struct link_address){ site_link(field).value + distance },
			     site);
}

static void read_table(struct image *image, const struct table *table)
{
	const struct symbol *start = image_unique_symbol(image, table->start);
	const struct symbol *stop = image_unique_symbol(image, table->stop);
	struct site first = { image_section_named(image, table->section), 0 }, from, to;
	uint64_t size = first.section ? first.section->size : 0;

	if (start && stop && start->site.section == stop->site.section) {
		first = start->site;
		size = MIN(stop->site.offset - first.offset, first.section->size);
	}
	for (uint64_t at = 0; at + table->entry_size <= size; at += table->entry_size) {
		void **slot = read_field(image, site_add(first, at), &from)
				      ? map_slot(&image->patched, &from, sizeof(from))
				      : NULL;

		if (slot && !*slot && table == tables &&
		    read_field(image, site_add(first, at + sizeof(int32_t)), &to))
			*slot = xmemdup(&to, sizeof(to));
	}
}

static const struct map_entry *find_patch(struct image *image, struct site site)
{
	for (size_t i = 0; !image->patched_read && i < ARRAY_SIZE(tables); i++)
		read_table(image, &tables[i]);
	image->patched_read = true;
	return map_find(&image->patched, &site, sizeof(site));
}

bool image_patches_site(struct image *image, struct site site)
{
	/* Without a file, each entry would take a system call: the kernel's refusal is cheaper. */
	return image->file && find_patch(image, site);
}

const struct site *image_jump_label_target(struct image *image, struct site site)
{
	const struct map_entry *patch = find_patch(image, site);

	return patch ? patch->value : NULL;
}
