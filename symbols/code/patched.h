/* The instructions that the kernel lists in tables: it rewrites them, or handles their traps. */
#pragma once

#include "symbols/elf/image.h"

/* Whether the file lists a jump label or a static call at @site. */
bool image_patches_site(struct image *image, struct site site);
/* Where the jump label at @site goes when it is a jump; NULL if there is none. */
const struct site *image_jump_label_target(struct image *image, struct site site);
/*
 * What the kernel may put at @site as it boots: code, or a function that writes it; or NULL. It has
 * no section if a module imports that function.
 */
const struct site *image_alternative(struct image *image, struct site site);
/* Where the kernel goes on if the instruction at @site faults; NULL if the file does not say. */
const struct site *image_fault_fixup(struct image *image, struct site site);
/* Whether the kernel may go on after the trap at @site: it is not known to be a BUG(). */
bool image_warns_at(struct image *image, struct site site);
