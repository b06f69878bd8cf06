#include "report/session/cgroups.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <mntent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/map.h"
#include "util/text.h"

/* The kind of file handle that holds just a cgroup's id. */
#define FILEID_KERNFS 0xfe

struct cgroup_names {
	char *mount; /* NULL if there is none */
	struct map paths;
};

struct cgroup_names *cgroup_names_new(void)
{
	struct cgroup_names *names = xcalloc(1, sizeof(*names));
	FILE *mounts = setmntent("/proc/self/mounts", "re");

	for (const struct mntent *entry; mounts && !names->mount && (entry = getmntent(mounts));)
		if (str_equal(entry->mnt_type, "cgroup2"))
			names->mount = xstrdup(entry->mnt_dir);
	if (mounts)
		endmntent(mounts);
	return names;
}

void cgroup_names_free(struct cgroup_names *names)
{
	if (!names)
		return;
	map_free_values(&names->paths);
	free(names->mount);
	free(names);
}

struct error *cgroup_id(const struct cgroup_names *names, const char *path, uint64_t *id)
{
	_free_ char *full = NULL;
	struct stat status;

	if (!names->mount)
		return error_hint(
			error_new(ERROR_UNSUPPORTED, "--cgroup needs the cgroup2 hierarchy"),
			"mount -t cgroup2 none /sys/fs/cgroup");
	full = xasprintf("%s/%s", names->mount, str_after(path, names->mount) ?: path);
	if (stat(full, &status) || !S_ISDIR(status.st_mode))
		return error_hint(error_new(ERROR_NOT_FOUND, "there is no cgroup %s", path),
				  "give a folder under %s; /proc/PID/cgroup shows a process's",
				  names->mount);
	*id = status.st_ino;
	return NULL;
}

static char *find_path(const struct cgroup_names *names, uint64_t id)
{
	_free_ struct file_handle *handle = xcalloc(1, sizeof(*handle) + sizeof(id));
	_close_ int root = open(names->mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_close_ int fd = -1;
	_free_ char *link = NULL;
	char path[PATH_MAX] = {};
	const char *inside;

	handle->handle_bytes = sizeof(id);
	handle->handle_type = FILEID_KERNFS;
	memcpy(handle->f_handle, &id, sizeof(id));
	fd = open_by_handle_at(root, handle, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return xasprintf(errno == ESTALE ? "(removed cgroup %" PRIu64 ")"
						 : "(cgroup %" PRIu64 ")",
				 id);
	link = xasprintf("/proc/self/fd/%d", fd);
	inside = readlink(link, path, sizeof(path) - 1) > 0 ? str_after(path, names->mount) : NULL;
	return inside ? xstrdup(*inside ? inside : "/") : xasprintf("(cgroup %" PRIu64 ")", id);
}

const char *cgroup_path(struct cgroup_names *names, uint64_t id)
{
	void **path = names->mount ? map_slot(&names->paths, &id, sizeof(id)) : NULL;

	if (path && !*path)
		*path = find_path(names, id);
	return path ? *path : NULL;
}
