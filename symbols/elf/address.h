/* The ways to say where something is. They are distinct types, so that a mix-up fails to compile.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/site.h"

/* A part of a file that is loaded into memory. */
struct section {
	const char *name;
	/* What DWARF calls its start. A module's sections are given made-up, distinct values. */
	uint64_t link_start;
	uint64_t size;
	uint32_t index; /* in the ELF file */
	bool executable;
	const uint8_t *bytes; /* NULL if the file does not hold them; see image_read() */
};

/* The address that the linker chose, as symbol tables and DWARF give it. */
struct link_address {
	uint64_t value;
};

/* An address in the running kernel or process. 0 is unknown. */
struct address {
	uint64_t value;
};

static inline struct site site_add(struct site site, uint64_t distance)
{
	return (struct site){ site.section, site.offset + distance };
}

static inline bool site_equal(struct site a, struct site b)
{
	return a.section == b.section && a.offset == b.offset;
}

static inline struct link_address site_link(struct site site)
{
	return (struct link_address){ site.section->link_start + site.offset };
}
