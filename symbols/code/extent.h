/* Where a program's function starts and ends, also if the file is stripped. */
#pragma once

#include "symbols/elf/image.h"

/*
 * The function that holds @site: its symbol, or else one made from the unwind data and called
 * at_ADDRESS, which lives as long as the image. NULL if nothing gives its extent.
 */
const struct symbol *function_around(struct image *image, struct site site);
