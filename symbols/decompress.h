/* Unpacking the xz, zstd and gzip files that modules come in. */
#pragma once

#include "util/error.h"
#include "util/text.h"

/* Above the largest module with its debug data. */
#define DECOMPRESSED_FILE_LIMIT (512UL << 20)

bool is_compressed(const uint8_t *bytes, size_t size);
/* Unpacks an ELF file. The caller frees @into, also on failure. */
struct error *decompress_elf(const uint8_t *bytes, size_t size, struct text *into);
