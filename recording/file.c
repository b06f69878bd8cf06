/* From the bytes of a file, however it has travelled, to one JSON document; and back. */
#define ZLIB_CONST
#include "recording/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "recording/json_read.h"
#include "recording/json_write.h"
#include "util/decompress.h"
#include "util/encoding.h"
#include "util/file.h"

#define GZIP_WINDOW (MAX_WBITS + 16)
#define DEFAULT_MEMORY_LEVEL 8
#define HOW_TO_RECORD "a recording is made with: lprobe contention -o FILE"

/* Upper bounds on what json-c spends: on an object or array, and on each value in one. */
#define OBJECT_COST 832
#define ARRAY_COST 400
#define VALUE_COST 208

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

static struct error *wrong_kind(struct bytes file)
{
	const char *kind = "it is not JSON", *hint = HOW_TO_RECORD;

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
	} else if (starts_with(file, "BZh") || starts_with(file, "PK\3\4")) {
		kind = "it is compressed, but not with gzip, xz or zstd";
		hint = "unpack it first, or pipe it in: bzcat FILE | lprobe report -";
	}
	return error_hint(error_failed("not an lprobe recording: %s", kind), "%s", hint);
}

/* json-c spends most of a kilobyte on an object, so count before it starts. */
static struct error *check_limits(struct bytes text, size_t *memory)
{
	size_t objects = 0, arrays = 0, values = 0;

	if (text.size > RECORDING_MAX_BYTES)
		return too_large();
	for (size_t i = 0; i < text.size; i++) {
		size_t start = i;

		objects += text.data[i] == '{';
		arrays += text.data[i] == '[';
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
	*memory = objects * OBJECT_COST + arrays * ARRAY_COST + values * VALUE_COST + text.size;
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
	size_t end, memory = 0;

	if (!rest.size)
		return error_hint(error_failed("the file is empty"), HOW_TO_RECORD);
	if (*rest.data != '{')
		return wrong_kind(rest);
	TRY(check_limits(text, &memory));
	/* Short of memory, json-c's parser crashes or drops values. */
	if (!memory_available(memory))
		return error_hint(
			error_failed("out of memory: it needs up to %zu MiB", (memory >> 20) + 1),
			"raise the limit of ulimit -v or -d");
	tokener = allocated(json_tokener_new_ex(RECORDING_MAX_DEPTH));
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

/* It works in @file itself, which can be large. */
static struct error *parse_file(struct text *file, struct recording **recording)
{
	if (compression_of(file->data, file->length) != COMPRESSION_NONE) {
		_text_ struct text packed = *file;

		*file = (struct text){};
		TRY(decompress(packed.data, packed.length, RECORDING_MAX_BYTES, file));
	}
	TRY(text_decode(file));
	return parse_document((struct bytes){ file->data, file->length }, recording);
}

struct error *recording_parse(const void *bytes, size_t size, struct recording **recording)
{
	_text_ struct text file = {};

	text_add_bytes(&file, bytes, size);
	return parse_file(&file, recording);
}

struct error *recording_check_limits(const struct text *json)
{
	size_t memory;

	return check_limits((struct bytes){ json->data, json->length }, &memory);
}

struct error *recording_format(const struct recording *recording, struct text *json)
{
	_recording_ struct recording *read_back = NULL;
	struct error *err;

	format_json(recording, json);
	err = parse_document((struct bytes){ json->data, json->length }, &read_back);
	return err ? error_wrap(err, "lprobe could not read it back") : NULL;
}

static void gzip_pack(const struct text *plain, struct text *packed)
{
	z_stream stream = { .next_in = (const Bytef *)plain->data, .avail_in = plain->length };
	_free_ Bytef *bytes = NULL;

	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
			 DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		out_of_memory();
	stream.avail_out = deflateBound(&stream, plain->length);
	stream.next_out = bytes = xrealloc(NULL, 1, stream.avail_out);
	deflate(&stream, Z_FINISH);
	text_add_bytes(packed, bytes, stream.total_out);
	deflateEnd(&stream);
}

struct error *recording_save(const struct recording *recording, const char *path)
{
	_text_ struct text plain = {}, packed = {};
	struct error *err = recording_format(recording, &plain);

	if (err)
		return error_wrap(err, "%s is not written", path);
	if (!str_ends(path, ".gz"))
		return file_replace(path, plain.data, plain.length);
	gzip_pack(&plain, &packed);
	return file_replace(path, packed.data, packed.length);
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
	err = parse_file(&file, recording);
	return err ? error_wrap(err, "cannot read %s", name) : NULL;
}
