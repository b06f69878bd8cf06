#include "symbols/elf/source.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "util/encoding.h"
#include "util/file.h"

#define SOURCE_SIZE_LIMIT (64UL << 20)

/* Debug data can name any path, so read only what is a plain file. */
static bool read_lines(const char *path, struct strings *lines)
{
	_text_ struct text text = {};
	_close_ int fd = -1;
	struct stat status;

	if (stat(path, &status) || !S_ISREG(status.st_mode) || !status.st_size)
		return false;
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 ||
	    error_ignore(file_read_fd(fd, path, SOURCE_SIZE_LIMIT, &text) ?: text_decode(&text)))
		return false;
	for (char *rest = text.data, *line; (line = next_line(&rest));)
		strings_add(lines, line);
	return true;
}

struct error *source_read(const struct search_paths *paths, const char *file,
			  const char *build_directory, struct strings *lines)
{
	_cleanup_(search_free) struct search search = { .paths = paths };

	for (const char *tail = file; paths->source_dir && tail; tail = strchr(tail + 1, '/'))
		array_push(&search.candidates, xasprintf("%s/%s", paths->source_dir, tail));
	if (file[0] != '/' && build_directory)
		search_add(&search, "%s/%s", build_directory, file);
	search_add(&search, "%s", file);
	if (array_any(path, &search.candidates, read_lines(*path, lines)))
		return NULL;
	return error_hint(error_new(ERROR_NOT_FOUND, "the source file %s was not found", file),
			  "say where the source is with --source-dir");
}
