/* Finds the file with an image's DWARF, and opens it. */
#include <elfutils/libdwelf.h>
#include <string.h>

#include "symbols/elf/debug_package.h"
#include "symbols/elf/image_private.h"
#include "util/log.h"

struct elf_file *image_dwarf_file(struct image *image)
{
	_cleanup_(search_free) struct search search = {
		.paths = &image->paths,
		.build_id = image->build_id,
		.needs_dwarf = true,
	};

	if (image->debug_file || !image->file || image->paths.symbols_suffice)
		return image->debug_file;
	if (elf_file_has_dwarf(image->file))
		return image->file;
	if (image->debug_file_sought)
		return NULL;
	image->debug_file_sought = true;
	search_add_companions(&search, image->file);
	image->debug_file = search_run(&search) ?: search_ask_debuginfod(&search);
	array_for_each(reason, &search.refused)
		strings_add_once(&image->refused, *reason);
	return image->debug_file;
}

/* A module's DWARF is relocated by its debug file's own layout, which must be the image's. */
static struct error *check_layout(const struct image *image, struct elf_file *file)
{
	_free_ uint64_t *starts = elf_link_starts(file);

	if (file->header.e_type != image->file->header.e_type)
		return error_failed("it is another kind of file than %s", image->file->path);
	for (size_t i = 1; file->header.e_type == ET_REL && i < file->section_count; i++) {
		struct site site;
		GElf_Shdr header;

		if (starts[i] && gelf_getshdr(elf_getscn(file->elf, i), &header) &&
		    (!image_site_at(image, (struct link_address){ starts[i] }, &site) ||
		     site.offset ||
		     !str_equal(site.section->name, elf_file_section_name(file, &header))))
			return error_failed("its sections are not those of %s", image->file->path);
	}
	return NULL;
}

static struct error *begin_dwarf(struct elf_file *file, Dwarf **dwarf)
{
	TRY(elf_prepare_dwarf(file));
	*dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	return *dwarf ? NULL : error_failed("%s", dwarf_errmsg(-1));
}

/* dwz moves what several files have in common into a shared one. */
static struct error *open_shared(struct image *image, const struct elf_file *file)
{
	_cleanup_(search_free) struct search search = { .paths = &image->paths };
	const char *name, *own = file->path;
	_free_ char *build_id = NULL, *real = NULL;
	const void *id;
	ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(image->dwarf, &name, &id);

	if (id_size <= 0)
		return id_size ? error_failed("its link to a companion is damaged") : NULL;
	build_id = hex_string(id, id_size);
	search.build_id = strlen(build_id) > 2 ? build_id : "missing";
	real = realpath(own, NULL) ?: xstrdup(own);
	if (name[0] == '/')
		search_add(&search, "%s", name);
	else
		search_add(&search, "%.*s%s", (int)(path_base(real) - real), real, name);
	search_add(&search, "%.*s%s", (int)(path_base(own) - own), own, path_base(name));
	search_add_build_id(&search);
	image->shared_file = search_run(&search) ?: search_ask_debuginfod(&search);
	if (!image->shared_file)
		return search.refused.count ? error_failed("%s", search.refused.items[0])
					    : error_failed("its companion %s is missing", name);
	TRY(begin_dwarf(image->shared_file, &image->shared_dwarf));
	dwarf_setalt(image->dwarf, image->shared_dwarf);
	return NULL;
}

Dwarf *image_dwarf(struct image *image)
{
	struct elf_file *file = image->dwarf_tried ? NULL : image_dwarf_file(image);
	struct error *err;

	image->dwarf_tried = true;
	if (!file)
		return image->dwarf;
	err = file == image->file ? NULL : check_layout(image, file);
	err = err ?: begin_dwarf(file, &image->dwarf) ?: open_shared(image, file);
	if (err) {
		dwarf_end(take(image->dwarf));
		err = error_wrap(err, "cannot use the debug data in %s", file->path);
		log_text(LOG_WARNING, err->message);
		array_push(&image->refused, error_into_message(err));
	}
	return image->dwarf;
}

const struct strings *image_refused_files(struct image *image)
{
	image_dwarf(image);
	return &image->refused;
}

struct error *image_no_debuginfo(struct image *image)
{
	struct error *err =
		error_new(ERROR_NOT_FOUND, "there is no debug data for %s", image->name);
	_free_ char *install = image->release ? debug_package_hint(image->release) : NULL;

	array_for_each(reason, image_refused_files(image))
		err = error_hint(err, "%s", *reason);
	if (install)
		err = error_hint(err, "for the distribution's own kernel and modules: %s", install);
	else if (image->kind == IMAGE_PROGRAM)
		err = error_hint(err, "build it with -g, or install its package's -dbgsym or "
				      "-debuginfo companion");
	return error_hint(err,
			  "a debug file elsewhere is found through --symfs or DEBUGINFOD_URLS");
}
