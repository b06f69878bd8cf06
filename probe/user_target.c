/* Opens the files that -x and -p mean. */
#include "probe/user_target.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "symbols/user/loader.h"
#include "util/log.h"
#include "util/namespaces.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

struct binary *user_binary_of(struct target *target, const struct image *image)
{
	struct binary *binary = ((struct user_target *)target)->binaries.items;

	while (binary->image != image)
		binary++;
	return binary;
}

const struct symbol *binary_symbol_at(struct binary *binary, struct site site, const char *name)
{
	const struct symbol *named = image_symbol_at(binary->image, site);
	struct link_address address = site_link(site);
	void **made;

	if (named)
		return named;
	made = map_slot(&binary->made_symbols, &address, sizeof(address));
	if (!*made)
		*made = xmemdup(&(struct symbol){ .name = image_keep_text(binary->image, name),
						  .site = site },
				sizeof(struct symbol));
	return *made;
}

void user_note(struct target *target, const char *format, ...)
{
	struct strings *said = &((struct user_target *)target)->said;
	_free_ char *text = FORMAT_ARGUMENTS(format);

	if (!strings_contain(said, text))
		log_text(LOG_NOTE, text);
	strings_add_once(said, text);
}

static void list_images(struct target *base, const struct spec *spec _unused_,
			struct image_list *images)
{
	array_for_each(binary, &((struct user_target *)base)->binaries)
		array_push(images, binary->image);
}

static void free_target(struct target *base)
{
	struct user_target *target = (struct user_target *)base;

	array_for_each(binary, &target->binaries) {
		map_free_values(&binary->made_symbols);
		array_free(&binary->markers);
		array_free(&binary->exports);
		free(binary->fingerprint);
		image_free(binary->image);
		user_file_close(&binary->file);
	}
	array_free(&target->binaries);
	marker_arguments_free(&target->marker_arguments);
	strings_free(&target->said);
	free(target->root);
	free(target);
}

static bool is_named(pid_t pid, const struct user_file *file)
{
	_close_ int fd = process_open_path(pid, file->path);

	return fd >= 0;
}

static struct error *open_path(pid_t pid, const char *path, struct user_file *file)
{
	char resolved[PATH_MAX + 1] = "";
	_free_ char *opened = NULL;

	*file = (struct user_file){ .fd = process_open_path(pid, path), .pid = pid };
	if (file->fd < 0)
		return pid ? error_errno(errno, "cannot open %s as process %d sees it", path, pid)
			   : error_errno(errno, "cannot open %s", path);
	opened = xasprintf("/proc/self/fd/%d", file->fd);
	file->path = xstrdup(readlink(opened, resolved, PATH_MAX) > 0 ? resolved : path);
	if (pid)
		file->process_path = xasprintf("/proc/%d/root%s", pid, file->path);
	else if (!user_file_is_at(file, file->path))
		file->process_path = xstrdup(path); /* another mount namespace has it, or nobody */
	if (str_ends(file->path, DELETED_MARK) && !is_named(pid, file))
		file->path[strlen(file->path) - strlen(DELETED_MARK)] = '\0';
	return NULL;
}

/* Where the program is, by the ways in which debug files are usually named. */
static void guess_programs(const char *debug_path, struct strings *paths)
{
	const char *base = path_base(debug_path), *dot = strrchr(base, '.');
	const char *installed = str_after(debug_path, DEBUG_DIRECTORY) ?: debug_path;
	int length = (int)strlen(installed) - (dot ? (int)strlen(dot) : 0);
	int stem = (int)(dot ? dot - base : (ptrdiff_t)strlen(base));

	strings_add(paths, installed);
	array_push(paths, xasprintf("%.*s", length, installed));
	array_push(paths, xasprintf("/usr/lib%.*s", length, installed));
	array_push(paths,
		   xasprintf("%.*s../%.*s", (int)(base - debug_path), debug_path, stem, base));
}

/* A probe in a debug file would never be hit. This replaces @file by the program. */
static struct error *redirect(struct user_file *file, struct elf_file *debug, struct elf_file **elf)
{
	_strings_ struct strings guesses = {};

	guess_programs(file->path, &guesses);
	array_for_each(path, &guesses) {
		_cleanup_(user_file_close) struct user_file other = { .fd = -1 };
		_cleanup_(elf_file_closep) struct elf_file *read = NULL;

		if (error_ignore(open_path(file->pid, *path, &other)
					 ?: user_file_read(&other, &read)) ||
		    !debug->build_id || !str_equal(read->build_id, debug->build_id) ||
		    elf_file_is_debug_only(read))
			continue;
		log_note("%s holds only debug data, so its program %s is used.", file->path,
			 other.path);
		user_file_close(file);
		*file = other;
		other = (struct user_file){ .fd = -1 };
		*elf = take(read);
		return NULL;
	}
	return error_hint(
		error_failed("%s is a debug file: it holds no code, and never runs", file->path),
		"name the program itself; its debug file is found by build id, or "
		"through --symfs");
}

/* Takes @file over, on success. */
static struct error *add_binary(struct user_target *target, struct user_file *file)
{
	_cleanup_(elf_file_closep) struct elf_file *elf = NULL, *debug = NULL;
	_cleanup_(image_freep) struct image *image = NULL;
	_free_ char *fingerprint = NULL;
	struct binary *binary;

	TRY(user_file_read(file, &elf));
	if (elf_file_is_debug_only(elf)) {
		debug = take(elf);
		TRY(redirect(file, debug, &elf));
	}
	if (!elf->mapped)
		return error_failed("%s is compressed, so it cannot run", file->path);
	fingerprint = elf_file_fingerprint(elf);
	TRY(image_from_file(take(elf), take(debug), &target->paths, &image));
	if (image_kind(image) != IMAGE_PROGRAM)
		return error_hint(error_failed("%s is no program or library", file->path),
				  "-k takes a vmlinux, and -m a module");
	binary = array_push(&target->binaries, (struct binary){ .file = *file });
	*file = (struct user_file){ .fd = -1 };
	binary->image = take(image);
	binary->fingerprint = take(fingerprint);
	binary->is_go = program_is_go(binary->image);
	binary->throws = !binary->is_go && program_has_exceptions(binary->image);
	program_exports(binary->image, &binary->exports);
	markers_of_image(binary->image, &binary->markers);
	return NULL;
}

static struct error *add_named(struct user_target *target, pid_t pid, const char *name)
{
	_cleanup_(user_file_close) struct user_file file = { .fd = -1 };
	_free_ char *path = NULL;

	TRY(loader_find(pid, name, &path));
	TRY(open_path(pid, path, &file));
	return add_binary(target, &file);
}

static struct error *add_mapped(struct user_target *target, pid_t pid,
				const struct mapping *mapping)
{
	_cleanup_(user_file_close) struct user_file file = {
		.path = xstrdup(mapping->path),
		.process_path = mapping_access_path(pid, mapping),
		.pid = pid,
	};

	file.fd = mapping_open(pid, mapping);
	/* Only root may follow those links. */
	if (file.fd < 0 && errno == EPERM && !mapping->deleted)
		file.fd = process_open_path(pid, mapping->path);
	if (file.fd < 0)
		return error_errno(errno, "cannot open %s of process %d", mapping->path, pid);
	return add_binary(target, &file);
}

/* The path that a process's list of mappings would have for @name, even if it is deleted. */
static char *listed_path(pid_t pid, const char *name)
{
	_cleanup_(user_file_close) struct user_file file = { .fd = -1 };
	_free_ char *directory = xasprintf("%.*s.", (int)(path_base(name) - name), name);

	if (!error_ignore(open_path(pid, name, &file)))
		return take(file.path);
	if (error_ignore(open_path(pid, directory, &file)))
		return xstrdup(name);
	return xasprintf("%s/%s", str_equal(file.path, "/") ? "" : file.path, path_base(name));
}

static struct error *add_process(struct user_target *target, pid_t pid, const char *name)
{
	_cleanup_(mappings_free) struct mapping_list mappings = {};
	_cleanup_(map_free) struct map seen = {};
	_free_ char *path = name && strchr(name, '/') ? listed_path(pid, name) : NULL;

	TRY(process_mappings(pid, &mappings));
	array_for_each(mapping, &mappings) {
		uint64_t key[] = { mapping->device, mapping->inode };
		struct error *err;

		if (!mapping->executable || !mapping->inode ||
		    (path ? !str_equal(path, mapping->path)
			  : name && !library_name_matches(name, path_base(mapping->path))) ||
		    !map_add(&seen, key, sizeof(key)))
			continue;
		err = add_mapped(target, pid, mapping);
		if (err && (name || err->errnum))
			return err;
		error_ignore(err); /* code that a JIT compiler wrote, for one */
	}
	if (target->binaries.count)
		return NULL;
	if (name)
		return add_named(target, pid, name);
	return error_failed("process %d has no program: it is a kernel thread, or has ended", pid);
}

struct error *user_target_new(const char *name, pid_t pid, const struct search_paths *paths,
			      struct target **made)
{
	static const struct target_ops ops = {
		list_images, user_find, user_refusal, user_locate, user_fetch_static, free_target,
	};
	struct user_target *target = xcalloc(1, sizeof(*target));
	_cleanup_(target_freep) struct target *base = &target->target;
	_free_ char *number = xasprintf("%d", pid);
	const struct user_file *first;
	const char *rest;

	base->ops = &ops;
	base->kind = UPROBE;
	target->paths = *paths;
	if (pid) {
		TRY(namespaces_check_proc());
		pid = process_of_thread(pid);
		target->root = process_path(pid, "root");
		target_add_option(base, "-p", number);
	} else if (path_process(name, &rest)) {
		/* Its debug files lie in that process's root. */
		target->root = process_path(path_process(name, &rest), "root");
	}
	target->paths.root = target->root;
	TRY(pid ? add_process(target, pid, name) : add_named(target, 0, name));
	first = &target->binaries.items[0].file;
	if (name)
		target_add_option(base, "-x", pid ? first->path : first->process_path ?: first->path);
	base->name = name ? xstrdup(image_name(target->binaries.items[0].image))
			  : xasprintf("process %d", pid);
	*made = take(base);
	return NULL;
}
