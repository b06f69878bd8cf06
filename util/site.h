#pragma once

#include <stdint.h>

/* See symbols/elf/address.h. */
struct section;

/* A place in a file. Unlike an address, it stays true however the sections are laid out. */
struct site {
	const struct section *section;
	uint64_t offset;
};
