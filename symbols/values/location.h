/* Where a value is, in the terms of what a probe can fetch. */
#pragma once

#include <elfutils/libdw.h>
#include <string.h>

#include "symbols/elf/address.h"

#define LOCATION_MAX_LOADS 16

/* A part of a variable. */
struct bits {
	uint64_t offset, size;
};

enum location_base {
	BASE_REGISTER,
	BASE_CONSTANT, /* the base is 0, so the constant is the addend */
	BASE_STATIC,   /* the address of a site */
	BASE_IMPLICIT, /* a pointer that was optimised out, though its pointee may be somewhere */
	/* These two never leave symbols/, which turns them into a register. */
	BASE_ENTRY_VALUE, /* what the register held when the function was entered */
	BASE_FRAME,	  /* the canonical frame address */
};

/*
 * Start with the base. For each load, add its offset and read the word there. Then add @addend.
 * The result is the value, or with @in_memory its address.
 */
struct location {
	enum location_base base;
	int dwarf_register;
	struct site site;
	Dwarf_Die pointee;
	int64_t loads[LOCATION_MAX_LOADS];
	size_t load_count;
	int64_t addend;
	bool in_memory;
	uint32_t shift; /* the value starts this many bits up */
	uint32_t
		width; /* if not 0, only so many bits are there, and the value is their extension */
	bool extends_sign;
};

/* Narrows a location down to a part of its value. False if a register does not hold that much. */
static inline bool location_move_into(struct location *location, struct bits part)
{
	uint64_t offset = location->shift + part.offset;

	if (!location->in_memory) {
		location->shift = offset;
		return offset <= 64 && part.size <= 64 - offset;
	}
	location->addend = (int64_t)((uint64_t)location->addend + offset / 8);
	location->shift = offset % 8;
	return true;
}

static inline bool location_equal(const struct location *a, const struct location *b)
{
	return a->base == b->base && a->dwarf_register == b->dwarf_register &&
	       a->addend == b->addend && a->in_memory == b->in_memory && a->shift == b->shift &&
	       a->load_count == b->load_count && !memcmp(a->loads, b->loads, sizeof(a->loads));
}

static inline bool location_reads_memory(const struct location *location)
{
	return location->load_count || location->in_memory;
}

/* What is added to the base itself. */
static inline int64_t *location_first_offset(struct location *location)
{
	return location->load_count ? &location->loads[0] : &location->addend;
}

static inline void location_move_base(struct location *location, uint64_t distance)
{
	int64_t *offset = location_first_offset(location);

	*offset = (int64_t)((uint64_t)*offset + distance);
}
