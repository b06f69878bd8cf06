/* The instructions that the kernel rewrites while it runs, and so keeps kprobes off. */
#pragma once

#include "symbols/image.h"

/* Whether the file lists a jump label or a static call at @site. */
bool image_patches_site(struct image *image, struct site site);
/* Where the jump label at @site goes when it is a jump; NULL if there is none. */
const struct site *image_jump_label_target(struct image *image, struct site site);
