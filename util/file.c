#include "util/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct error *file_read_fd(int fd, const char *name, size_t limit, struct text *into)
{
	char chunk[65536];

	text_add(into, "");
	for (;;) {
		ssize_t got = read(fd, chunk, sizeof(chunk));

		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			return error_errno(errno, "cannot read %s", name);
		if (!got)
			return NULL;
		if (into->length + got > limit)
			return error_failed("%s is larger than the limit of %zu MiB", name,
					    limit >> 20);
		text_add_bytes(into, chunk, got);
	}
}

struct error *file_read(const char *path, struct text *into)
{
	_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return error_errno(errno, "cannot open %s", path);
	return file_read_fd(fd, path, 1UL << 30, into);
}

char *file_read_line(const char *path_format, ...)
{
	_text_ struct text content = {};
	_free_ char *path = FORMAT_ARGUMENTS(path_format);

	if (error_ignore(file_read(path, &content)))
		return NULL;
	return xstrndup(text_string(&content), strcspn(text_string(&content), "\n"));
}

bool file_exists(const char *path_format, ...)
{
	_free_ char *path = FORMAT_ARGUMENTS(path_format);

	return !access(path, F_OK);
}

struct error *file_list(const char *path, struct strings *names)
{
	DIR *directory = opendir(path);
	const struct dirent *entry;

	if (!directory)
		return error_errno(errno, "cannot list %s", path);
	while ((entry = readdir(directory)))
		if (!str_equal(entry->d_name, ".") && !str_equal(entry->d_name, ".."))
			strings_add(names, entry->d_name);
	closedir(directory);
	strings_sort(names);
	return NULL;
}

struct error *file_write_fd(int fd, const char *name, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t wrote = write(fd, (const char *)bytes + done, size - done);

		if (wrote < 0 && errno != EINTR)
			return error_errno(errno, "cannot write %s", name);
		done += wrote > 0 ? wrote : 0;
	}
	return NULL;
}

char *next_line(char **rest)
{
	char *line = *rest, *end;

	if (!line || !*line)
		return NULL;
	end = strchrnul(line, '\n');
	*rest = end + (*end == '\n');
	if (end > line && end[-1] == '\r')
		end--;
	*end = '\0';
	return line;
}
