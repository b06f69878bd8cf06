#include "measure/cgroups.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "util/file.h"
#include "util/map.h"

#define DEPTH_MAX 1024
/* The fields of a line of mountinfo. */
#define MOUNT_ROOT 3
#define MOUNT_POINT 4

struct cgroup_mount {
	char *directory;
	char *root; /* the cgroup that is there, as a path in lprobe's namespace */
};

struct cgroup_names {
	struct lprobe *skeleton;
	struct {
		ARRAY_OF(struct cgroup_mount);
	} mounts;
	struct map paths;
};

/* mountinfo has a space as \040. */
static char *unescape(const char *field)
{
	struct text plain = {};

	for (; *field; field++) {
		char byte = *field;

		if (byte == '\\' && strspn(field + 1, "01234567") >= 3) {
			byte = (char)((field[1] & 7) << 6 | (field[2] & 7) << 3 | (field[3] & 7));
			field += 3;
		}
		text_add_bytes(&plain, &byte, 1);
	}
	return text_take(&plain);
}

static void read_mounts(struct cgroup_names *names)
{
	_text_ struct text text = {};

	error_ignore(file_read("/proc/self/mountinfo", &text));
	for (char *rest = text.data, *line; (line = next_line(&rest));) {
		_strings_ struct strings fields = {};
		struct cgroup_mount mount;

		if (!strstr(line, " - cgroup2 "))
			continue;
		strings_split(&fields, line, " ");
		if (fields.count <= MOUNT_POINT)
			continue;
		mount = (struct cgroup_mount){ unescape(fields.items[MOUNT_POINT]),
					       unescape(fields.items[MOUNT_ROOT]) };
		/* A later mount hides an earlier one. */
		array_for_each(earlier, &names->mounts) {
			if (!str_equal(earlier->directory, mount.directory))
				continue;
			free(earlier->root);
			free(take(mount.directory));
			earlier->root = take(mount.root);
		}
		if (mount.directory)
			array_push(&names->mounts, mount);
	}
}

struct cgroup_names *cgroup_names_new(struct lprobe *skeleton)
{
	struct cgroup_names *names = xcalloc(1, sizeof(*names));

	names->skeleton = skeleton;
	use_program(skeleton->progs.lp_cgroup_view);
	read_mounts(names);
	return names;
}

void cgroup_names_forget(struct cgroup_names *names)
{
	map_free_values(&names->paths);
	names->paths = (struct map){};
}

void cgroup_names_free(struct cgroup_names *names)
{
	if (!names)
		return;
	cgroup_names_forget(names);
	array_for_each(mount, &names->mounts) {
		free(mount->directory);
		free(mount->root);
	}
	array_free(&names->mounts);
	free(names);
}

/* NULL if it has been removed. With @address 0, the root of lprobe's namespace. */
static const struct cgroup_view *view_of(const struct cgroup_names *names, uint64_t address)
{
	return program_run(names->skeleton->progs.lp_cgroup_view, address, 0)
		       ? &names->skeleton->bss->cgroup_view
		       : NULL;
}

/* "/a/b", from the root of the whole hierarchy, which is "". NULL if it has been removed. */
static char *whole_path(const struct cgroup_names *names, uint64_t address)
{
	_free_ char *path = xstrdup("");

	for (int depth = 0; depth < DEPTH_MAX; depth++) {
		const struct cgroup_view *view = view_of(names, address);
		_free_ char *below = take(path);

		if (!view)
			break;
		if (!view->parent)
			return take(below);
		path = xasprintf("/%s%s", view->name, below);
		address = view->parent;
	}
	return NULL;
}

/* What follows @top in @path, if that is @top or below it; else NULL. */
static const char *path_below(const char *path, const char *top)
{
	const char *rest = str_after(path, top);

	return rest && (!*rest || *rest == '/') ? rest : NULL;
}

/* The whole path that @steps lead to from the whole path @start. */
static char *follow(const char *start, const char *steps)
{
	_strings_ struct strings names = {};
	char *path = xstrdup(start);

	strings_split(&names, steps, "/");
	array_for_each(name, &names) {
		if (str_equal(*name, "..")) {
			*(strrchr(path, '/') ?: path) = '\0';
		} else if (!str_equal(*name, ".")) {
			_free_ char *above = path;

			path = xasprintf("%s/%s", above, *name);
		}
	}
	return path;
}

/* The steps from the whole path @start to the whole path @path. */
static char *steps_to(const char *start, const char *path)
{
	_free_ char *top = xstrdup(start);
	struct text steps = {};

	while (!path_below(path, top)) {
		*(strrchr(top, '/') ?: top) = '\0';
		text_add(&steps, "/..");
	}
	text_add(&steps, path_below(path, top));
	if (!steps.length)
		text_add(&steps, "/");
	return text_take(&steps);
}

/* The id of the cgroup with this whole @path, or 0 if no mount shows one. */
static uint64_t id_at(const struct cgroup_names *names, const char *own_root, const char *path)
{
	array_for_each(mount, &names->mounts) {
		_free_ char *top = follow(own_root, mount->root);
		const char *rest = path_below(path, top);
		_free_ char *directory = rest ? xasprintf("%s%s", mount->directory, rest) : NULL;
		struct statfs system;
		struct stat status;

		if (directory && !stat(directory, &status) && S_ISDIR(status.st_mode) &&
		    !statfs(directory, &system) && system.f_type == CGROUP2_SUPER_MAGIC)
			return status.st_ino;
	}
	return 0;
}

struct error *cgroup_find(struct cgroup_names *names, const char *path, struct wanted_cgroup *found)
{
	_free_ char *own_root = whole_path(names, 0) ?: xstrdup("");
	_strings_ struct strings meanings = {};

	if (!names->mounts.count)
		return error_hint(
			error_new(ERROR_UNSUPPORTED, "--cgroup needs the cgroup2 hierarchy"),
			"mount -t cgroup2 none /sys/fs/cgroup");
	array_push(&meanings, follow(own_root, path));
	array_for_each(mount, &names->mounts) {
		_free_ char *top = follow(own_root, mount->root);

		array_push(&meanings, follow(top, path_below(path, mount->directory) ?: path));
	}
	array_for_each(meaning, &meanings) {
		uint64_t id = id_at(names, own_root, *meaning);

		if (!id)
			continue;
		if (strlen(*meaning) >= CGROUP_PATH_SIZE - 1)
			return error_usage("--cgroup takes paths of at most %d bytes",
					   CGROUP_PATH_SIZE - 2);
		snprintf(found->path.text, sizeof(found->path.text), "%s", *meaning);
		found->id = id;
		return NULL;
	}
	return error_hint(error_new(ERROR_NOT_FOUND, "there is no cgroup %s", path),
			  "give a folder under %s; /proc/PID/cgroup shows a process's",
			  names->mounts.items[0].directory);
}

/* The memory of a cgroup that has been removed may be another's by now. */
static char *find_path(const struct cgroup_names *names, const struct share *share)
{
	_free_ char *own_root = whole_path(names, 0) ?: xstrdup("");
	_free_ char *path = whole_path(names, share->cgroup);
	const struct cgroup_view *view = view_of(names, share->cgroup);

	if (!path || !view || view->id != share->id)
		return xasprintf("(removed cgroup %" PRIu64 ")", (uint64_t)share->id);
	/* With only cgroup v1, every task is in this root. */
	return *path || *own_root || names->mounts.count ? steps_to(own_root, path) : xstrdup("");
}

const char *cgroup_path(struct cgroup_names *names, const struct share *share)
{
	char **path = (char **)map_slot(&names->paths, &share->id, sizeof(share->id));

	*path = *path ?: find_path(names, share);
	return **path ? *path : NULL;
}
