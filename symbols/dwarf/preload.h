/*
 * Makes an image in the background, with the tables that the first lookup of an address would
 * build. Nothing else can reach the image until it is done, so libdw is still used by one thread at
 * a time.
 */
#pragma once

#include "symbols/elf/image.h"

struct preload;

/* Takes @file over. @paths must outlive the work. NULL if no thread can be started. */
struct preload *preload_start(struct elf_file *file, const struct search_paths *paths);
/* Whether the image is there, so that preload_finish() would not wait. */
bool preload_is_done(const struct preload *preload);
/* Waits for the image, and frees @preload. NULL if the file is unusable, or @preload is NULL. */
struct image *preload_finish(struct preload *preload);
/* Ends the work as soon as it can be ended, and frees everything. */
void preload_cancel(struct preload *preload);
