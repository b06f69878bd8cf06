/* From the bytes of a file, however it has travelled, to one JSON document; and back. */
#define ZLIB_CONST
#include "report/recording_file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "report/json_read.h"
#include "report/view.h"
#include "util/file.h"

#define GZIP_WINDOW (MAX_WBITS + 16)
#define CHUNK_BYTES 65536
#define HOW_TO_RECORD "a recording is made with: lprobe contention -o FILE"

static void compress_gzip(const struct text *plain, struct text *packed)
{
	z_stream stream = { .next_in = (const Bytef *)plain->data, .avail_in = plain->length };
	Bytef chunk[CHUNK_BYTES];
	int status;

	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, 8,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		abort(); /* out of memory */
	do {
		stream.next_out = chunk;
		stream.avail_out = sizeof(chunk);
		status = deflate(&stream, Z_FINISH);
		text_add_bytes(packed, chunk, sizeof(chunk) - stream.avail_out);
	} while (status == Z_OK);
	deflateEnd(&stream);
}

struct error *recording_save(const struct recording *recording, const char *path)
{
	_text_ struct text plain = {}, packed = {};

	format_json(recording, &plain);
	if (!str_ends(path, ".gz"))
		return file_replace(path, plain.data, plain.length);
	compress_gzip(&plain, &packed);
	return file_replace(path, packed.data, packed.length);
}

struct bytes {
	const char *data;
	size_t size;
};

#define starts_with(bytes, magic) \
	((bytes).size >= sizeof(magic) - 1 && !memcmp((bytes).data, magic, sizeof(magic) - 1))

static struct error *too_large(void)
{
	return error_failed("it is larger than the limit of %lu MiB", RECORDING_MAX_BYTES >> 20);
}

static struct error *cut_off(void)
{
	return error_hint(error_failed("the file is cut off"), "copy or record it again");
}

static struct error *expand_gzip(struct bytes packed, struct text *plain)
{
	z_stream stream = { .next_in = (const Bytef *)packed.data, .avail_in = packed.size };
	Bytef chunk[CHUNK_BYTES];
	int status;

	if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
		abort(); /* out of memory */
	do {
		stream.next_out = chunk;
		stream.avail_out = sizeof(chunk);
		status = inflate(&stream, Z_NO_FLUSH);
		text_add_bytes(plain, chunk, sizeof(chunk) - stream.avail_out);
		if (status == Z_STREAM_END && stream.avail_in && *stream.next_in)
			status = inflateReset(&stream); /* a further member */
	} while (status == Z_OK && plain->length <= RECORDING_MAX_BYTES);
	inflateEnd(&stream);
	if (plain->length > RECORDING_MAX_BYTES)
		return too_large();
	if (status == Z_BUF_ERROR)
		return cut_off();
	return status == Z_STREAM_END ? NULL : error_failed("its gzip data is damaged");
}

/* What `>` writes in Windows PowerShell. */
static struct error *convert_utf16(struct bytes wide, struct text *narrow)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	char chunk[CHUNK_BYTES], *in = (char *)wide.data;
	int failure = E2BIG;

	if ((intptr_t)converter == -1)
		return error_errno(errno, "cannot convert it from UTF-16");
	while (failure == E2BIG) {
		size_t room = sizeof(chunk);
		char *out = chunk;

		failure = iconv(converter, &in, &wide.size, &out, &room) == (size_t)-1 ? errno : 0;
		text_add_bytes(narrow, chunk, sizeof(chunk) - room);
	}
	iconv_close(converter);
	if (failure == EINVAL)
		return cut_off();
	return failure ? error_failed("it starts as UTF-16 but does not go on so") : NULL;
}

static struct error *wrong_kind(struct bytes file)
{
	const char *kind = "it is not JSON", *cure = HOW_TO_RECORD;

	if (starts_with(file, "PERFILE2")) {
		kind = "it is a perf.data file";
	} else if (starts_with(file, "\177ELF")) {
		kind = "it is an ELF file";
	} else if (starts_with(file, "<")) {
		kind = "it is HTML or XML";
	} else if (starts_with(file, "Linux ")) {
		kind = "it is a printed table";
	} else if (starts_with(file, "[")) {
		kind = "it is a JSON array";
	} else if (starts_with(file, "\xfd"
				     "7zXZ") ||
		   starts_with(file, "\x28\xb5\x2f\xfd") || starts_with(file, "BZh") ||
		   starts_with(file, "PK\3\4")) {
		kind = "it is compressed, but not with gzip";
		cure = "unpack it first, or pipe it in: xzcat FILE | lprobe report -";
	}
	return error_hint(error_failed("not an lprobe recording: %s", kind), "%s", cure);
}

/* json-c spends most of a kilobyte on an object, so count before it starts. */
static struct error *check_limits(struct bytes text)
{
	size_t objects = 0, values = 0;

	for (size_t i = 0; i < text.size; i++) {
		size_t start = i;

		objects += text.data[i] == '{';
		values += text.data[i] == ',' || text.data[i] == '[';
		/* json-c takes single quotes too. */
		if (text.data[i] != '"' && text.data[i] != '\'')
			continue;
		for (i++; i < text.size && text.data[i] != text.data[start]; i++)
			i += text.data[i] == '\\';
		if (i - start > RECORDING_MAX_TEXT && i < text.size)
			return error_failed("it has a string longer than the limit of %d bytes",
					    RECORDING_MAX_TEXT);
	}
	if (objects > RECORDING_MAX_OBJECTS)
		return error_failed("it has more than the limit of %lu objects",
				    RECORDING_MAX_OBJECTS);
	if (values > RECORDING_MAX_VALUES)
		return error_failed("it has more than the limit of %lu values",
				    RECORDING_MAX_VALUES);
	return NULL;
}

static struct bytes skip_blanks(struct bytes text)
{
	while (text.size && *text.data && strchr(" \t\r\n", *text.data)) {
		text.data++;
		text.size--;
	}
	return text;
}

static size_t line_at(struct bytes text, size_t offset)
{
	size_t line = 1;

	for (size_t i = 0; i < offset && i < text.size; i++)
		line += text.data[i] == '\n';
	return line;
}

DEFINE_CLEANUP(struct json_tokener *, json_tokener_free)

static struct error *parse_document(struct bytes text, struct recording **recording)
{
	_cleanup_(json_tokener_freep) struct json_tokener *tokener = NULL;
	_json_ struct json_object *document = NULL;
	struct bytes rest = skip_blanks(text);
	enum json_tokener_error status;
	size_t end;

	if (!rest.size)
		return error_hint(error_failed("the file is empty"), HOW_TO_RECORD);
	if (*rest.data != '{')
		return wrong_kind(rest);
	TRY(check_limits(text));
	tokener = json_tokener_new_ex(RECORDING_MAX_DEPTH);
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_ALLOW_TRAILING_CHARS);
	document = json_tokener_parse_ex(tokener, text.data, (int)text.size);
	status = json_tokener_get_error(tokener);
	end = json_tokener_get_parse_end(tokener);
	if (status == json_tokener_continue || status == json_tokener_error_parse_eof)
		return cut_off();
	if (status == json_tokener_error_depth)
		return error_failed("it nests deeper than the limit of %d", RECORDING_MAX_DEPTH);
	if (status != json_tokener_success)
		return error_failed("line %zu is not valid JSON: %s", line_at(text, end),
				    json_tokener_error_desc(status));
	TRY(json_check_format(document));
	if (skip_blanks((struct bytes){ text.data + end, text.size - end }).size)
		return error_hint(
			error_failed("more follows the recording, at line %zu", line_at(text, end)),
			"to merge recordings, name each file: lprobe report A B");
	return json_read_recording(document, recording);
}

struct error *recording_parse(const void *bytes, size_t size, struct recording **recording)
{
	_text_ struct text expanded = {}, converted = {};
	struct bytes file = { bytes, size };

	if (size > RECORDING_MAX_BYTES)
		return too_large();
	if (starts_with(file, "\x1f\x8b")) {
		TRY(expand_gzip(file, &expanded));
		file = (struct bytes){ text_string(&expanded), expanded.length };
	}
	if (starts_with(file, "\xff\xfe") || starts_with(file, "\xfe\xff")) {
		TRY(convert_utf16(file, &converted));
		file = (struct bytes){ text_string(&converted), converted.length };
	}
	while (starts_with(file, "\xef\xbb\xbf"))
		file = (struct bytes){ file.data + 3, file.size - 3 };
	return parse_document(file, recording);
}

struct error *recording_load(const char *path, struct recording **recording)
{
	bool piped = str_equal(path, "-");
	const char *name = piped ? "standard input" : path;
	_close_ int fd = piped ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	_text_ struct text file = {};
	struct stat status;
	struct error *err;

	if (fd < 0 || fstat(fd, &status))
		return error_errno(errno, "cannot read %s", name);
	if (S_ISREG(status.st_mode) && (uint64_t)status.st_size > RECORDING_MAX_BYTES)
		return error_wrap(too_large(), "cannot read %s", name);
	TRY(file_read_fd(fd, name, RECORDING_MAX_BYTES, &file));
	err = recording_parse(text_string(&file), file.length, recording);
	return err ? error_wrap(err, "cannot read %s", name) : NULL;
}
