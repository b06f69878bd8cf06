/* The file of a placed uprobe, opened again to place more probes in it. */
#pragma once

#include "probe/user_file.h"
#include "symbols/elf/image.h"

struct probed_image {
	struct user_file file;
	struct image *image;
	uint64_t load_id;
};

#define PROBED_IMAGE_NONE ((struct probed_image){ .file.fd = -1 })

/* It keeps the file that is open if that is the probe's too. Close it also on failure. */
struct error *probed_image_open(struct probed_image *opened, const struct probe *probe,
				const struct search_paths *paths);
/* An open file keeps its mount busy. */
void probed_image_close(struct probed_image *opened);
