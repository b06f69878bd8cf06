/* The functions that a program calls in other files. */
#pragma once

#include "symbols/elf/image.h"

/* The name of the import whose PLT stub or GOT slot is at @site, or NULL. */
const char *plt_import_at(struct image *image, struct site site);
