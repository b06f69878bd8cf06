#include "symbols/user/loader.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "symbols/elf/elf_file.h"
#include "util/file.h"
#include "util/map.h"

#define CACHE_MAGIC "glibc-ld.so.cache1.1"
#define CACHE_HEADER_SIZE 48

static bool is_library_ending(const char *rest)
{
	if (rest && rest[0] == '-' && isdigit((unsigned char)rest[1]))
		rest = strstr(rest, ".so");
	return rest && (str_equal(rest, ".so") || str_starts(rest, ".so."));
}

bool library_name_matches(const char *name, const char *file)
{
	const char *rest = str_after(file, name);

	if (rest && (!*rest || (*rest == '.' && strstr(name, ".so"))))
		return true;
	return is_library_ending(rest) ||
	       (str_starts(file, "lib") && is_library_ending(str_after(file + 3, name)));
}

void loader_cache_search(const struct text *cache, const char *name, struct strings *paths)
{
	const char *start = memmem(text_string(cache), cache->length, CACHE_MAGIC,
				   strlen(CACHE_MAGIC)); /* the old format may come first */
	size_t size = start ? cache->data + cache->length - start : 0;
	uint32_t count;
	struct {
		uint32_t flags, name, path, unused;
		uint64_t capabilities;
	} entry;

	if (size < CACHE_HEADER_SIZE)
		return;
	memcpy(&count, start + strlen(CACHE_MAGIC), sizeof(count));
	for (size_t i = 0; i < count && CACHE_HEADER_SIZE + (i + 1) * sizeof(entry) <= size; i++) {
		memcpy(&entry, start + CACHE_HEADER_SIZE + i * sizeof(entry), sizeof(entry));
		if (entry.flags == arch_running()->loader.cache_flags && !entry.capabilities &&
		    entry.name < size && entry.path < size &&
		    library_name_matches(name, start + entry.name))
			strings_add(paths, start + entry.path);
	}
}

/* False for a linker script, such as libc.so, and for another architecture's file. */
static bool is_loadable(pid_t pid, const char *path, struct stat *status)
{
	_cleanup_(elf_file_closep) struct elf_file *file = NULL;
	_close_ int fd = process_open_path(pid, path);
	_free_ char *opened = xasprintf("/proc/self/fd/%d", fd);

	return fd >= 0 && !fstat(fd, status) && !error_ignore(elf_file_open(opened, &file));
}

/* The loader prefers a build for a newer processor, if one lies beside the plain one. */
static char *best_build(pid_t pid, const char *path)
{
	struct stat status;

	for (const char *const *level = arch_running()->loader.hwcaps(); *level; level++) {
		_free_ char *better =
			xasprintf("%.*sglibc-hwcaps/%s/%s", (int)(path_base(path) - path), path,
				  *level, path_base(path));

		if (is_loadable(pid, better, &status))
			return take(better);
	}
	return xstrdup(path);
}

/* Leaves *@path NULL if none will do. Of files with one name, the loader takes the first. */
static struct error *choose(pid_t pid, const char *name, const struct strings *candidates,
			    char **path)
{
	_cleanup_(map_free) struct map seen = {};
	_strings_ struct strings distinct = {};
	_free_ char *all = NULL;
	struct stat status;

	array_for_each(candidate, candidates) {
		const char *base = path_base(*candidate);

		if (!is_loadable(pid, *candidate, &status) || !map_add(&seen, base, strlen(base)))
			continue;
		if (str_equal(base, name))
			strings_free(&distinct);
		if (map_add(&seen, &status.st_ino, sizeof(status.st_ino)) || !distinct.count)
			strings_add(&distinct, *candidate);
		if (str_equal(base, name))
			break;
	}
	if (distinct.count == 1)
		*path = best_build(pid, distinct.items[0]);
	if (distinct.count <= 1)
		return NULL;
	all = strings_join(&distinct, " or ");
	return error_hint(error_failed("%s could be %s", name, all), "give its whole name");
}

static struct error *search_directories(pid_t pid, const char *name, const char *list, char **path)
{
	_strings_ struct strings directories = {};

	strings_split(&directories, list ?: "", ":;");
	array_for_each(directory, &directories) {
		_close_ int fd = *path ? -1 : process_open_path(pid, *directory);
		_free_ char *opened = xasprintf("/proc/self/fd/%d", fd);
		_strings_ struct strings files = {}, candidates = {};

		if (fd >= 0)
			error_ignore(file_list(opened, &files));
		array_for_each(file, &files)
			if (library_name_matches(name, *file))
				array_push(&candidates, xasprintf("%s/%s", *directory, *file));
		TRY(choose(pid, name, &candidates, path));
	}
	return NULL;
}

static struct error *find_library(pid_t pid, const char *name, char **path)
{
	_free_ char *own_directories = process_getenv(pid, "LD_LIBRARY_PATH");
	_close_ int fd = process_open_path(pid, "/etc/ld.so.cache");
	_free_ char *opened = xasprintf("/proc/self/fd/%d", fd);
	_strings_ struct strings cached = {};
	_text_ struct text cache = {};
	struct stat status;

	TRY(search_directories(pid, name, own_directories, path));
	if (!*path && fd >= 0 && !fstat(fd, &status) && S_ISREG(status.st_mode))
		error_ignore(file_read(opened, &cache));
	loader_cache_search(&cache, name, &cached);
	TRY(choose(pid, name, &cached, path));
	return search_directories(pid, name, arch_running()->loader.directories, path);
}

static bool is_file(pid_t pid, const char *path)
{
	_close_ int fd = process_open_path(pid, path);
	struct stat status;

	return fd >= 0 && !fstat(fd, &status) && S_ISREG(status.st_mode);
}

static char *find_program(pid_t pid, const char *name)
{
	_free_ char *list = process_getenv(pid, "PATH");
	_strings_ struct strings directories = {};

	strings_split(&directories, ".", ":");
	strings_split(&directories, list ?: "/usr/bin:/usr/sbin:/bin:/sbin", ":");
	array_for_each(directory, &directories) {
		_free_ char *path = xasprintf("%s/%s", *directory, name);

		if (is_file(pid, path))
			return take(path);
	}
	return NULL;
}

struct error *loader_find(pid_t pid, const char *name, char **path)
{
	*path = strchr(name, '/') ? xstrdup(name) : find_program(pid, name);
	if (!*path)
		TRY(find_library(pid, name, path));
	if (*path)
		return NULL;
	return error_hint(error_new(ERROR_NOT_FOUND, "no program or library is called %s", name),
			  "give its path; this folder, PATH, LD_LIBRARY_PATH and the loader's own "
			  "folders were searched");
}
