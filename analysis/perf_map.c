#include "analysis/perf_map.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "symbols/user/process.h"
#include "util/file.h"

#define MAP_SIZE_LIMIT (256 << 20)

/* Anyone may write to /tmp, so it must be the process's user's, or root's. */
bool perf_map_read(pid_t pid, struct text *map)
{
	_free_ char *path = xasprintf("/tmp/perf-%d.map", thread_inner_id(pid) ?: pid);
	_free_ char *own = process_path(pid, "status"), *reopened = NULL;
	struct stat file, process = {};
	_close_ int place = process_open_path(stat(own, &process) ? 0 : pid, path), fd = -1;

	if (place < 0 || fstat(place, &file) || !S_ISREG(file.st_mode) ||
	    (file.st_uid && file.st_uid != process.st_uid))
		return false;
	reopened = xasprintf("/proc/self/fd/%d", place);
	fd = open(reopened, O_RDONLY | O_CLOEXEC);
	return fd >= 0 && !error_ignore(file_read_fd(fd, path, MAP_SIZE_LIMIT, map));
}

/* A later line stands for code that has taken the place of an earlier one's. */
char *perf_map_name(const char *map, uint64_t address)
{
	const char *found = NULL;

	for (const char *line = map; *line; line += strspn(line, "\r\n")) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16), size = strtoull(rest, &rest, 16);

		if (address - start < size && *rest == ' ')
			found = rest + 1;
		line += strcspn(line, "\r\n");
	}
	return found ? xstrndup(found, strcspn(found, "\r\n")) : NULL;
}
