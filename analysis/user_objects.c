#include "analysis/user_objects.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "symbols/user/process.h"
#include "util/clock.h"

#define VDSO_NAME "[vdso]"

/* An errand: a path may lead through a stalled file system, and map_files takes the mmap_lock. */
struct opening {
	pid_t pid;
	struct mapping mapping;
	uint64_t time_ns;
	int fd;
	struct stat status;
};

static uint64_t in_ns(struct timespec time)
{
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* Keeps @place's file if it is the one that was mapped. overlayfs may mark its inode's high bits.
 */
static void try_file(struct opening *opening, int place)
{
	_close_ int owned = place;
	_free_ char *path = xasprintf("/proc/self/fd/%d", owned);
	struct stat *status = &opening->status;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	if (owned >= 0 && !fstat(owned, status) && S_ISREG(status->st_mode) &&
	    (uint32_t)status->st_ino == (uint32_t)opening->mapping.inode &&
	    in_ns(now) - in_ns(status->st_mtim) >= clock_now_ns() - opening->time_ns)
		opening->fd = open(path, O_RDONLY | O_CLOEXEC);
}

static void open_by_path(void *data)
{
	struct opening *opening = data;

	try_file(opening, process_open_path(opening->pid, opening->mapping.path));
}

static void open_by_mapping(void *data)
{
	struct opening *opening = data;
	_free_ char *path = mapping_access_path(opening->pid, &opening->mapping);

	try_file(opening, open(path, O_PATH | O_CLOEXEC));
}

static void release_opening(void *data)
{
	struct opening *opening = data;

	close_descriptor(&opening->fd);
	free(opening->mapping.path);
	free(opening);
}

/* Fills in @opening's last members. */
static bool open_within_patience(struct opening *opening, void (*way)(void *), pid_t pid)
{
	struct opening *copy = xmemdup(opening, sizeof(*opening));
	uint64_t subject = way == open_by_path ? opening->mapping.device : (uint64_t)pid;
	_errand_ struct errand *errand = NULL;

	copy->pid = pid;
	copy->mapping.path = xstrdup(opening->mapping.path);
	errand = errand_start(
		(struct errand_plan){ way, release_opening, copy, subject, PROCESS_PATIENCE_NS });
	if (!errand_wait(errand) || copy->fd < 0)
		return false;
	opening->fd = take_fd(copy->fd);
	opening->status = copy->status;
	return true;
}

/* It asks no server, which may be what has stalled. */
static uint64_t version_of(int fd)
{
	struct statx status = {};

	statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE | STATX_MTIME, &status);
	return hash_bytes(
		(uint64_t[]){ status.stx_size, status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec },
		sizeof(uint64_t[3]));
}

bool object_is_intact(const struct object *object)
{
	return object->fd < 0 || version_of(object->fd) == object->version;
}

static struct object *open_file(struct objects *objects, struct opening *opening)
{
	_close_ int fd = opening->fd;
	_free_ char *opened = xasprintf("/proc/self/fd/%d", fd);
	const struct stat *status = &opening->status;
	uint64_t key[] = { status->st_dev, status->st_ino, in_ns(status->st_ctim) };
	struct object *object = map_get(&objects->files, key, sizeof(key));
	struct search_paths paths = objects->paths;
	struct elf_file *file;

	if (object)
		return object;
	object = map_get_or_new(&objects->files, key, sizeof(key), sizeof(*object));
	object->version = version_of(fd);
	object->fd = take_fd(fd);
	paths.root = object->root = process_path(opening->pid, "root");
	if (!error_ignore(elf_file_open_as(opened, opening->mapping.path, &file)))
		error_ignore(image_from_file(file, NULL, &paths, &object->image));
	return object;
}

/* Every process of our own kind has the one that we have. Its section headers come last. */
static struct object *open_vdso(struct objects *objects)
{
	const GElf_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	struct object *object = map_get_string(&objects->files, VDSO_NAME);
	struct elf_file *file;

	if (object)
		return object;
	object = map_get_or_new_string(&objects->files, VDSO_NAME, sizeof(*object));
	object->fd = -1;
	if (header &&
	    !error_ignore(elf_file_from_memory(
		    VDSO_NAME, header,
		    header->e_shoff + (size_t)header->e_shnum * header->e_shentsize, &file)))
		error_ignore(image_from_file(file, NULL, &objects->paths, &object->image));
	return object;
}

/* A 32-bit process has another, which lies within its reach. */
bool mapping_is_vdso(const struct mapping *mapping)
{
	return !mapping->inode && mapping->start > UINT32_MAX &&
	       str_equal(mapping->path, VDSO_NAME);
}

struct object *objects_open(struct objects *objects, pid_t pid, const struct mapping *mapping,
			    uint64_t time_ns)
{
	struct opening opening = { pid, *mapping, time_ns, .fd = -1 };
	struct object *object = NULL;

	if (mapping_is_vdso(mapping))
		object = open_vdso(objects);
	else if (open_within_patience(&opening, open_by_path, pid) ||
		 open_within_patience(&opening, open_by_mapping, pid) ||
		 open_within_patience(&opening, open_by_path, 0))
		object = open_file(objects, &opening);
	return object && object->image ? object : NULL;
}

void objects_keep_only(struct objects *objects, const struct map *wanted)
{
	_cleanup_(map_free) struct map old = objects->files;

	objects->files = (struct map){};
	map_for_each(entry, &old) {
		struct object *object = entry->value;

		if (map_find(wanted, &entry->value, sizeof(entry->value))) {
			*map_slot(&objects->files, entry->key, entry->key_size) = object;
			continue;
		}
		map_free_values(&object->rules);
		map_free(&object->primitives);
		image_free(object->image);
		close_descriptor(&object->fd);
		free(object->root);
		free(object);
	}
}

void objects_free(struct objects *objects)
{
	objects_keep_only(objects, &(struct map){});
}
