/*
 * The table by which Go's runtime walks its own stacks, from Go 1.18 on. Stripping leaves it, and
 * it has each function's name, lines, inlined calls and frame sizes. The strings live as long as
 * the image.
 */
#pragma once

#include "symbols/elf/image.h"

struct go_frame {
	const char *function, *file;
	int line;
};

struct go_frames {
	ARRAY_OF(struct go_frame);
};

bool program_is_go(struct image *image);
/* False also for a Go program whose table is too old, too new or damaged. */
bool image_has_pclntab(struct image *image);
/* Adds a symbol for each function. */
void pclntab_symbols(struct image *image, struct symbol_array *symbols);
/* False also for the C code in a Go program. */
bool pclntab_covers(struct image *image, struct site site);
/* Adds the function at @site, and then those that it is inlined into. False if it is not Go's. */
bool pclntab_frames_at(struct image *image, struct site site, struct go_frames *frames);
/* How far the stack pointer is below the return address. False where a stack begins. */
bool pclntab_frame_size(struct image *image, struct site site, int64_t *size);
/* Whether the function at @site has code of a line with this number, in any file. */
bool pclntab_has_line(struct image *image, struct site site, int line);
