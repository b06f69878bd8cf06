#include "symbols/code/extent.h"

#include <inttypes.h>
#include <string.h>

#include "symbols/code/unwind.h"
#include "util/map.h"

#define LARGEST_NAMELESS (1 << 20)

static void free_nameless(void *state)
{
	map_free_values(state);
}

static bool unwinds_as_part_of(struct image *image, struct site start, uint64_t offset)
{
	struct site site = site_add(start, offset), found;
	struct frame_layout layout;

	return site.offset < site.section->size && function_start(image, site, &found) &&
	       site_equal(found, start) && frame_layout_at(image, site, &layout);
}

static struct symbol *make_symbol(struct image *image, struct site start)
{
	_free_ char *name = xasprintf("at_%" PRIx64, site_link(start).value);
	struct symbol made = { .name = image_keep_text(image, name), .site = start };
	uint32_t last = 0;

	for (uint32_t step = LARGEST_NAMELESS / 2; step; step /= 2)
		if (unwinds_as_part_of(image, start, last + step))
			last += step;
	made.size = last + 1;
	return xmemdup(&made, sizeof(made));
}

const struct symbol *function_around(struct image *image, struct site site)
{
	struct map *nameless = image_state(image, sizeof(*nameless), free_nameless);
	const struct symbol *named = image_symbol_at(image, site);
	struct link_address address;
	struct site start;
	void **made;

	if (named)
		return named->size && named->kind == SYMBOL_FUNCTION ? named : NULL;
	if (strstr(site.section->name, "plt") || !function_start(image, site, &start) ||
	    start.section != site.section)
		return NULL;
	address = site_link(start);
	made = map_slot(nameless, &address, sizeof(address));
	*made = *made ?: make_symbol(image, start);
	return symbol_covers(*made, site) ? *made : NULL;
}
