#include "symbols/decompress.h"

#include <elf.h>
#include <lzma.h>
#include <string.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#define CHUNK_SIZE 65536
#define XZ_MEMORY_LIMIT (256UL << 20)

typedef struct error *unpacker(const uint8_t *bytes, size_t size, struct text *into);

static struct error *keep(struct text *into, const uint8_t *chunk, size_t size)
{
	if (into->length + size > DECOMPRESSED_FILE_LIMIT)
		return error_failed("it unpacks to more than the limit of %lu MiB",
				    DECOMPRESSED_FILE_LIMIT >> 20);
	text_add_bytes(into, chunk, size);
	if (into->length >= SELFMAG && memcmp(into->data, ELFMAG, SELFMAG) != 0)
		return error_failed("what it unpacks to is not an ELF file");
	return NULL;
}

static struct error *damaged(const char *format)
{
	return error_failed("its %s data is damaged or cut off", format);
}

static struct error *unpack_xz(const uint8_t *bytes, size_t size, struct text *into)
{
	_cleanup_(lzma_end) lzma_stream stream = { .next_in = bytes, .avail_in = size };
	lzma_ret status = lzma_stream_decoder(&stream, XZ_MEMORY_LIMIT, 0);
	uint8_t chunk[CHUNK_SIZE];

	while (status == LZMA_OK) {
		stream.next_out = chunk;
		stream.avail_out = sizeof(chunk);
		status = lzma_code(&stream, LZMA_FINISH);
		TRY(keep(into, chunk, sizeof(chunk) - stream.avail_out));
	}
	return status == LZMA_STREAM_END ? NULL : damaged("xz");
}

static struct error *unpack_gzip(const uint8_t *bytes, size_t size, struct text *into)
{
	_cleanup_(inflateEnd) z_stream stream = { .next_in = bytes, .avail_in = size };
	int status = inflateInit2(&stream, 16 + MAX_WBITS);
	uint8_t chunk[CHUNK_SIZE];

	while (status == Z_OK) {
		stream.next_out = chunk;
		stream.avail_out = sizeof(chunk);
		status = inflate(&stream, Z_NO_FLUSH);
		TRY(keep(into, chunk, sizeof(chunk) - stream.avail_out));
	}
	return status == Z_STREAM_END ? NULL : damaged("gzip");
}

DEFINE_CLEANUP(ZSTD_DStream *, ZSTD_freeDStream)

static struct error *unpack_zstd(const uint8_t *bytes, size_t size, struct text *into)
{
	_cleanup_(ZSTD_freeDStreamp) ZSTD_DStream *stream = ZSTD_createDStream();
	ZSTD_inBuffer input = { bytes, size, 0 };
	uint8_t chunk[CHUNK_SIZE];

	while (stream) {
		ZSTD_outBuffer output = { chunk, sizeof(chunk), 0 };
		size_t wanted = ZSTD_decompressStream(stream, &output, &input);

		if (ZSTD_isError(wanted))
			break;
		TRY(keep(into, chunk, output.pos));
		if (input.pos == input.size && !wanted)
			return NULL;
		if (input.pos == input.size && !output.pos)
			break;
	}
	return damaged("zstd");
}

static unpacker *unpacker_for(const uint8_t *bytes, size_t size)
{
	static const struct {
		const char *magic;
		unpacker *unpack;
	} formats[] = {
		{ "\3757zXZ", unpack_xz },
		{ "\x1f\x8b", unpack_gzip },
		{ "\x28\xb5\x2f\xfd", unpack_zstd },
	};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		size_t length = strlen(formats[i].magic);

		if (size >= length && !memcmp(bytes, formats[i].magic, length))
			return formats[i].unpack;
	}
	return NULL;
}

bool is_compressed(const uint8_t *bytes, size_t size)
{
	return unpacker_for(bytes, size);
}

struct error *decompress_elf(const uint8_t *bytes, size_t size, struct text *into)
{
	unpacker *unpack = unpacker_for(bytes, size);

	return unpack ? unpack(bytes, size, into) : error_failed("it is not compressed");
}
