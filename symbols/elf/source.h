/* Finding the source files that debug data names. */
#pragma once

#include "symbols/elf/search.h"

/*
 * Adds the file's lines, without their ends. With --source-dir, leading directories are dropped
 * from
 * @file until it is found there. @build_directory may be NULL.
 */
struct error *source_read(const struct search_paths *paths, const char *file,
			  const char *build_directory, struct strings *lines);
