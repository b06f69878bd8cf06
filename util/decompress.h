/* Unpacking gzip, xz and zstd data, which is told apart by its content. */
#pragma once

#include "util/error.h"
#include "util/text.h"

enum compression {
	COMPRESSION_NONE,
	COMPRESSION_GZIP,
	COMPRESSION_XZ,
	COMPRESSION_ZSTD,
};

enum compression compression_of(const void *bytes, size_t size);
/*
 * Appends all members, streams or frames to @into, which keeps what was unpacked before a failure.
 * The error's errnum is EFBIG if that passes @limit bytes, and ENODATA if the data is cut off.
 */
struct error *decompress(const void *bytes, size_t size, size_t limit, struct text *into);
