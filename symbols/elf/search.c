#include "symbols/elf/search.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "symbols/elf/debuginfod.h"
#include "util/file.h"
#include "util/log.h"

void search_add(struct search *search, const char *format, ...)
{
	const char *roots[] = { search->paths->symfs, search->paths->root, "" };
	_free_ char *path = FORMAT_ARGUMENTS(format);

	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		_free_ char *full = roots[i] ? xasprintf("%s%s", roots[i], path) : NULL;

		if (full && (path[0] == '/' || !*roots[i]))
			strings_add_once(&search->candidates, full);
	}
}

void search_add_build_id(struct search *search)
{
	const char *id = search->build_id, *home = getenv("HOME");

	if (!id)
		return;
	search_add(search, "/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2);
	if (search->paths->symfs)
		search_add(search, "/.build-id/%.2s/%s.debug", id, id + 2);
	if (home) {
		search_add(search, "%s/.debug/.build-id/%.2s/%s/debug", home, id, id + 2);
		search_add(search, "%s/.debug/.build-id/%.2s/%s/elf", home, id, id + 2);
	}
}

char *search_path_under_roots(const struct search_paths *paths, const char *path)
{
	const char *roots[] = { paths->symfs, paths->root };

	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		const char *rest = roots[i] ? str_after(path, roots[i]) : NULL;

		if (rest && *rest == '/')
			return xstrdup(rest);
	}
	return realpath(path, NULL) ?: xstrdup(path);
}

static void add_in_debug_directories(struct search *search, const char *directory, const char *name)
{
	const char *without_usr = str_after(directory, "/usr");

	search_add(search, "%s/%s", directory, name);
	search_add(search, "%s/.debug/%s", directory, name);
	search_add(search, "/usr/lib/debug%s/%s", directory, name);
	/* /lib is a link to /usr/lib, and packages use either name. */
	if (without_usr)
		search_add(search, "/usr/lib/debug%s/%s", without_usr, name);
	else
		search_add(search, "/usr/lib/debug/usr%s/%s", directory, name);
	if (search->paths->symfs)
		search_add(search, "/%s", name);
}

void search_add_companions(struct search *search, struct elf_file *file)
{
	const char *linked = dwelf_elf_gnu_debuglink(file->elf, &search->crc);
	_free_ char *directory = search_path_under_roots(search->paths, file->path);
	_free_ char *name = xstrdup(path_base(directory)), *dotted = NULL;
	char *packed = strstr(name, ".ko.");

	*(strrchr(directory, '/') ?: directory) = '\0';
	if (packed)
		packed[strlen(".ko")] = '\0';
	search_add_build_id(search);
	if (linked)
		add_in_debug_directories(search, directory, path_base(linked));
	if (!search->build_id)
		return; /* nothing could tell whether another file belongs to this one */
	dotted = xasprintf("%s.debug", name);
	add_in_debug_directories(search, directory, dotted);
	add_in_debug_directories(search, directory, name);
}

static struct error *check_build(const struct search *search, const struct elf_file *file)
{
	if (search->build_id && !str_equal(search->build_id, file->build_id))
		return error_failed("%s is of another build: its build id is %s, not %s",
				    file->path, file->build_id ?: "missing", search->build_id);
	if (!search->build_id && search->crc && crc32_z(0, file->bytes, file->size) != search->crc)
		return error_failed("%s is of another build: its checksum differs", file->path);
	return NULL;
}

static struct elf_file *try_candidate(struct search *search, const char *path)
{
	_cleanup_(elf_file_closep) struct elf_file *file = NULL;
	struct error *err;

	if (access(path, F_OK))
		return NULL;
	err = elf_file_open(path, &file);
	if (!err && search->needs_dwarf && !elf_file_has_dwarf(file))
		return NULL;
	err = err ?: check_build(search, file);
	if (err) {
		array_push(&search->refused, error_into_message(err));
		return NULL;
	}
	log_debug("using %s", path);
	return take(file);
}

struct elf_file *search_run(struct search *search)
{
	_strings_ struct strings candidates = search->candidates;

	search->candidates = (struct strings){};
	array_for_each(path, &candidates) {
		struct elf_file *file = try_candidate(search, *path);

		if (file)
			return file;
	}
	return NULL;
}

struct elf_file *search_ask_debuginfod(struct search *search)
{
	const char *servers = getenv("DEBUGINFOD_URLS") ?: "";
	_free_ char *path = NULL;

	if (search->build_id && servers[strspn(servers, " ")])
		path = debuginfod_download(search->build_id);
	return path ? try_candidate(search, path) : NULL;
}

void search_free(struct search *search)
{
	strings_free(&search->candidates);
	strings_free(&search->refused);
}
