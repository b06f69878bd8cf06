/* The relocations of a module's file. */
#pragma once

#include "symbols/elf/image.h"

struct relocation {
	uint64_t offset;    /* of the patched bytes, in their section */
	bool relative;	    /* to those bytes' own address */
	bool in_page;	    /* a register has the rest of the address */
	const char *import; /* the symbol's name if another file defines it, else NULL */
	struct site target; /* otherwise the symbol's site */
	int64_t addend;
};

/* Those of one section, by offset. None unless the image is a module's file. */
const struct relocation *image_relocations(struct image *image, const struct section *section,
					   size_t *count);
/* The first one in the @size bytes at @site, or NULL. */
const struct relocation *image_relocation_in(struct image *image, struct site site, size_t size);
