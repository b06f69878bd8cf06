#include "util/decompress.h"

#include <errno.h>
#include <limits.h>
#include <lzma.h>
#include <string.h>
#include <sys/param.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#define CHUNK_SIZE 65536
#define XZ_MEMORY_LIMIT (256UL << 20)
#define ZSTD_WINDOW_BITS 31 /* what `zstd --long` may ask for */

enum compression compression_of(const void *bytes, size_t size)
{
	uint32_t magic = 0;

	if (size >= 2 && !memcmp(bytes, "\x1f\x8b", 2))
		return COMPRESSION_GZIP;
	if (size >= 5 && !memcmp(bytes, "\3757zXZ", 5))
		return COMPRESSION_XZ;
	if (size >= sizeof(magic))
		memcpy(&magic, bytes, sizeof(magic));
	magic = le32toh(magic);
	/* pzstd starts with a skippable frame. */
	return magic == ZSTD_MAGICNUMBER ||
			       (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START
		       ? COMPRESSION_ZSTD
		       : COMPRESSION_NONE;
}

static struct error *with_errnum(int errnum, struct error *err)
{
	err->errnum = errnum;
	return err;
}

static struct error *keep(struct text *into, size_t limit, const uint8_t *chunk, size_t size)
{
	text_add_bytes(into, chunk, size);
	if (into->length <= limit)
		return NULL;
	return with_errnum(
		EFBIG, error_failed("it unpacks to more than the limit of %zu MiB", limit >> 20));
}

static struct error *damaged(const char *format, bool cut_off)
{
	return with_errnum(cut_off ? ENODATA : 0,
			   error_failed("its %s data is damaged or cut off", format));
}

static struct error *unpack_xz(const uint8_t *bytes, size_t size, size_t limit, struct text *into)
{
	_cleanup_(lzma_end) lzma_stream stream = { .next_in = bytes, .avail_in = size };
	lzma_ret status = lzma_stream_decoder(&stream, XZ_MEMORY_LIMIT, 0);
	uint8_t chunk[CHUNK_SIZE];

	while (status == LZMA_OK) {
		stream.next_out = chunk;
		stream.avail_out = sizeof(chunk);
		status = lzma_code(&stream, LZMA_FINISH);
		TRY(keep(into, limit, chunk, sizeof(chunk) - stream.avail_out));
		/* LZMA_CONCATENATED would refuse what else may follow, such as a signature. */
		if (status == LZMA_STREAM_END &&
		    compression_of(stream.next_in, stream.avail_in) == COMPRESSION_XZ)
			status = lzma_stream_decoder(&stream, XZ_MEMORY_LIMIT, 0);
	}
	return status == LZMA_STREAM_END ? NULL : damaged("xz", status == LZMA_BUF_ERROR);
}

static struct error *unpack_gzip(const uint8_t *bytes, size_t size, size_t limit, struct text *into)
{
	_cleanup_(inflateEnd) z_stream stream = { .next_in = bytes };
	int status = inflateInit2(&stream, 16 + MAX_WBITS);
	const uint8_t *end = bytes + size;
	uint8_t chunk[CHUNK_SIZE];

	while (status == Z_OK) {
		stream.avail_in = MIN((size_t)(end - stream.next_in), UINT_MAX);
		stream.next_out = chunk;
		stream.avail_out = sizeof(chunk);
		status = inflate(&stream, Z_NO_FLUSH);
		TRY(keep(into, limit, chunk, sizeof(chunk) - stream.avail_out));
		/* Another member, unless it is a tape's padding. */
		if (status == Z_STREAM_END && stream.next_in < end && *stream.next_in)
			status = inflateReset(&stream);
	}
	return status == Z_STREAM_END ? NULL : damaged("gzip", status == Z_BUF_ERROR);
}

DEFINE_CLEANUP(ZSTD_DStream *, ZSTD_freeDStream)

static struct error *unpack_zstd(const uint8_t *bytes, size_t size, size_t limit, struct text *into)
{
	_cleanup_(ZSTD_freeDStreamp) ZSTD_DStream *stream = ZSTD_createDStream();
	ZSTD_inBuffer input = { bytes, size, 0 };
	uint8_t chunk[CHUNK_SIZE];

	if (!stream)
		abort(); /* out of memory */
	ZSTD_DCtx_setParameter(stream, ZSTD_d_windowLogMax, ZSTD_WINDOW_BITS);
	for (;;) {
		ZSTD_outBuffer output = { chunk, sizeof(chunk), 0 };
		size_t wanted = ZSTD_decompressStream(stream, &output, &input);

		if (ZSTD_isError(wanted))
			return damaged("zstd", false);
		TRY(keep(into, limit, chunk, output.pos));
		if (input.pos == input.size && (!wanted || !output.pos))
			return wanted ? damaged("zstd", true) : NULL;
	}
}

struct error *decompress(const void *bytes, size_t size, size_t limit, struct text *into)
{
	switch (compression_of(bytes, size)) {
	case COMPRESSION_GZIP:
		return unpack_gzip(bytes, size, limit, into);
	case COMPRESSION_XZ:
		return unpack_xz(bytes, size, limit, into);
	case COMPRESSION_ZSTD:
		return unpack_zstd(bytes, size, limit, into);
	default:
		return error_failed("it is not compressed");
	}
}
