#include "symbols/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "util/file.h"

#define DELETED " (deleted)"

/* "START-END rwxp OFFSET MAJOR:MINOR INODE   PATH" */
static bool parse_mapping(char *at, struct mapping *mapping)
{
	unsigned int major;

	mapping->start = strtoull(at, &at, 16);
	if (*at != '-')
		return false;
	mapping->end = strtoull(at + 1, &at, 16);
	if (strlen(at) < strlen(" rwxp "))
		return false;
	mapping->writable = at[2] == 'w';
	mapping->executable = at[3] == 'x';
	mapping->file_offset = strtoull(at + strlen(" rwxp"), &at, 16);
	major = strtoul(at, &at, 16);
	if (*at != ':')
		return false;
	mapping->device = makedev(major, strtoul(at + 1, &at, 16));
	mapping->inode = strtoull(at, &at, 10);
	at += strspn(at, " ");
	mapping->deleted = str_ends(at, DELETED);
	mapping->path = xstrndup(at, strlen(at) - (mapping->deleted ? strlen(DELETED) : 0));
	return true;
}

void mappings_parse(char *text, struct mapping_list *mappings)
{
	struct mapping mapping;

	for (char *line; (line = next_line(&text));)
		if (parse_mapping(line, &mapping))
			array_push(mappings, mapping);
}

struct error *process_mappings(pid_t pid, struct mapping_list *mappings)
{
	_free_ char *path = xasprintf("/proc/%d/maps", pid);
	_text_ struct text text = {};

	if (!file_exists("/proc/%d", pid))
		return error_new(ERROR_NOT_FOUND, "there is no process %d", pid);
	TRY(file_read(path, &text));
	mappings_parse(text.data, mappings);
	return NULL;
}

void mappings_free(struct mapping_list *mappings)
{
	array_for_each(mapping, mappings)
		free(mapping->path);
	array_free(mappings);
}

char *mapping_access_path(pid_t pid, const struct mapping *mapping)
{
	return xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
			 mapping->end);
}

int process_open_path(pid_t pid, const char *path)
{
	/* Through /proc/PID/root alone, a link to an absolute path would lead back to our root. */
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	_free_ char *root_path = xasprintf("/proc/%d/root", pid), *relative = NULL;
	_close_ int root = -1;

	if (!pid)
		return open(path, O_PATH | O_CLOEXEC);
	if (path[0] != '/') {
		relative = xasprintf("/proc/%d/cwd/%s", pid, path);
		return open(relative, O_PATH | O_CLOEXEC);
	}
	root = open(root_path, O_PATH | O_CLOEXEC);
	return root < 0 ? -1 : (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

char *process_getenv(pid_t pid, const char *name)
{
	_free_ char *path = xasprintf("/proc/%d/environ", pid), *prefix = xasprintf("%s=", name);
	_text_ struct text all = {};

	if (!pid)
		return xstrdup(getenv(name));
	error_ignore(file_read(path, &all));
	for (size_t at = 0; at < all.length; at += strlen(all.data + at) + 1)
		if (str_starts(all.data + at, prefix))
			return xstrdup(all.data + at + strlen(prefix));
	return NULL;
}
