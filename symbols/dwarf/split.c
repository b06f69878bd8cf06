/* Split DWARF: from a skeleton to its unit in a .dwo or .dwp file. */
#include <unistd.h>

#include "symbols/dwarf/debuginfo_private.h"
#include "symbols/elf/image_private.h"
#include "util/log.h"

static Dwarf_Attribute *dwo_name(Dwarf_Die *skeleton, Dwarf_Attribute *name)
{
	return dwarf_attr(skeleton, DW_AT_dwo_name, name)
		       ?: dwarf_attr(skeleton, DW_AT_GNU_dwo_name, name);
}

/*
 * libdw joins a skeleton only to the file that it names, and tries only once. So for that one call
 * it is shown a string section in which the name is @path.
 */
static bool join(struct debuginfo *info, Dwarf_Die *skeleton, const char *path, Dwarf_Die *unit)
{
	Elf_Data *strings = elf_file_debug_data(info->file, ".debug_str");
	Elf_Data original = strings ? *strings : (Elf_Data){};
	Dwarf_Attribute name;
	size_t at =
		(uintptr_t)dwarf_formstring(dwo_name(skeleton, &name)) - (uintptr_t)original.d_buf;
	_free_ char *shown = NULL;

	if (strings && at < original.d_size) {
		strings->d_size += strlen(path) + 1;
		strings->d_buf = shown = xcalloc(1, strings->d_size);
		memcpy(shown + at, path, strlen(path) + 1);
	}
	dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, unit, NULL, NULL, NULL);
	if (strings)
		*strings = original;
	return unit->addr;
}

static bool join_from_package(struct debuginfo *info, Dwarf_Die *skeleton, struct dwp *package,
			      uint64_t id, Dwarf_Die *unit)
{
	int fd = package ? dwp_select(package, id) : -1;
	_free_ char *path = xasprintf("/proc/self/fd/%d", fd);

	return fd >= 0 && join(info, skeleton, path, unit);
}

/* Adds @name in the directories of the program and of its debug file. */
static void add_beside(struct debuginfo *info, struct search *search, const char *name)
{
	const struct elf_file *files[] = { info->image->file, info->file };

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		_free_ char *path = search_path_under_roots(search->paths, files[i]->path);

		search_add(search, "%.*s%s", (int)(path_base(path) - path), path, name);
	}
}

/* PROGRAM.dwp lies beside the program or its debug file, or under /usr/lib/debug. */
static void open_packages(struct debuginfo *info)
{
	_cleanup_(search_free) struct search search = { .paths = &info->image->paths };
	const struct elf_file *files[] = { info->image->file, info->file };

	info->split.packages_sought = true;
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		_free_ char *path = search_path_under_roots(search.paths, files[i]->path);
		const char *base = path_base(path);
		_free_ char *name = xasprintf(
			"%.*s.dwp", (int)(strlen(base) - (str_ends(base, ".debug") ? 6 : 0)), base);

		add_beside(info, &search, name);
		search_add(&search, "%s.dwp", path);
		search_add(&search, "/usr/lib/debug%s.dwp", path);
		if (search.paths->symfs)
			search_add(&search, "/%s", name);
	}
	array_for_each(path, &search.candidates) {
		_cleanup_(elf_file_closep) struct elf_file *file = NULL;
		struct dwp *package = NULL;
		struct error *err;

		if (access(*path, F_OK))
			continue;
		err = elf_file_open(*path, &file);
		if (!err && (err = dwp_new(file, &package)))
			err = error_wrap(err, "cannot use %s", *path);
		if (package)
			array_push(&info->split.packages, package);
		if (!info->split.package_reason)
			info->split.package_reason =
				err ? xstrdup(err->message)
				    : xasprintf("%s is of another build", *path);
		error_free(err);
	}
}

DEFINE_CLEANUP(Dwarf *, dwarf_end)

static bool has_unit(struct elf_file *file, uint64_t wanted)
{
	_cleanup_(dwarf_endp) Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	Dwarf_CU *cu = NULL;
	uint64_t id;

	while (dwarf && !dwarf_get_units(dwarf, cu, &cu, NULL, NULL, NULL, NULL))
		if (!dwarf_cu_info(cu, NULL, NULL, NULL, NULL, &id, NULL, NULL) && id == wanted)
			return true;
	return false;
}

static struct error *join_dwo(struct debuginfo *info, Dwarf_Die *skeleton, const char *path,
			      uint64_t id, Dwarf_Die *unit)
{
	_cleanup_(elf_file_closep) struct elf_file *file = NULL;
	_cleanup_(dwp_freep) struct dwp *unpacked = NULL;
	_free_ char *directory = path[0] == '/' ? NULL : get_current_dir_name();
	_free_ char *absolute = xasprintf("%s%s%s", directory ?: "", directory ? "/" : "", path);

	TRY(elf_file_open(path, &file));
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		TRY(elf_file_inflate(file, section));
	if (!has_unit(file, id))
		return error_failed("%s is of another build", path);
	/* libdw cannot unpack all that lprobe can. */
	if (file->inflated || !file->mapped)
		TRY(dwp_new(file, &unpacked));
	if (unpacked ? join_from_package(info, skeleton, unpacked, id, unit)
		     : join(info, skeleton, absolute, unit))
		return NULL;
	return error_failed("%s cannot be read", path);
}

static struct error *find_unit(struct debuginfo *info, Dwarf_Die *skeleton, uint64_t id,
			       Dwarf_Die *unit)
{
	_cleanup_(search_free) struct search search = { .paths = &info->image->paths };
	_cleanup_(error_freep) struct error *first = NULL;
	Dwarf_Attribute attribute;
	const char *name = dwarf_formstring(dwo_name(skeleton, &attribute)) ?: "its .dwo";
	const char *directory = die_build_directory(skeleton);

	if (!info->split.packages_sought)
		open_packages(info);
	array_for_each(package, &info->split.packages)
		if (join_from_package(info, skeleton, *package, id, unit))
			return NULL;
	if (directory && name[0] != '/')
		search_add(&search, "%s/%s", directory, name);
	else
		search_add(&search, "%s", name);
	add_beside(info, &search, name);
	add_beside(info, &search, path_base(name));
	if (search.paths->symfs)
		search_add(&search, "/%s", path_base(name));
	array_for_each(path, &search.candidates) {
		struct error *err;

		if (access(*path, F_OK))
			continue;
		err = join_dwo(info, skeleton, *path, id, unit);
		if (!err)
			return NULL;
		error_keep_first(&first, err);
	}
	if (first)
		return take(first);
	return error_failed("%s is missing%s%s", name, info->split.package_reason ? ", and " : "",
			    info->split.package_reason ?: "");
}

static bool first_code(struct debuginfo *info, Dwarf_Die *unit, struct site *site)
{
	_array_ struct line_rows rows = {};

	debuginfo_rows(info, unit, 0, UINT64_MAX, &rows);
	return array_any(row, &rows,
			 image_site_at(info->image, (struct link_address){ row->address }, site) &&
				 image_symbol_at(info->image, *site));
}

/* A unit that has no code left cannot make a count short. */
static void note_missing(struct debuginfo *info, Dwarf_Die *skeleton, const char *reason)
{
	struct split_units *split = &info->split;

	if (!split->missing_count && !first_code(info, skeleton, &split->first_site))
		return;
	if (split->missing_count++)
		return;
	split->first_reason = reason;
	log_warning("part of the debug data of %s cannot be read: %s", image_name(info->image),
		    reason);
}

void debuginfo_follow_skeleton(struct debuginfo *info, Dwarf_Die *unit)
{
	Dwarf_Die split = {};
	struct error *err;
	uint8_t type;
	uint64_t id;

	if (dwarf_cu_info(unit->cu, NULL, &type, NULL, NULL, &id, NULL, NULL) ||
	    type != DW_UT_skeleton || debuginfo_why_missing(info, unit))
		return;
	if (!map_add(&info->split.reasons, &unit->cu, sizeof(Dwarf_CU *))) {
		dwarf_cu_info(unit->cu, NULL, NULL, NULL, unit, NULL, NULL, NULL);
		return;
	}
	err = find_unit(info, unit, id, &split);
	if (!err) {
		*unit = split;
		return;
	}
	*map_slot(&info->split.reasons, &unit->cu, sizeof(Dwarf_CU *)) = error_into_message(err);
	note_missing(info, unit, debuginfo_why_missing(info, unit));
}

const char *debuginfo_why_missing(struct debuginfo *info, Dwarf_Die *unit)
{
	return map_get(&info->split.reasons, &unit->cu, sizeof(Dwarf_CU *));
}

bool debuginfo_missing_unit(struct debuginfo *info, struct site *first, const char **reason)
{
	const struct split_units *split = &info->split;
	_text_ struct text text = {};

	if (!split->missing_count)
		return false;
	text_add(&text, "inlined copies in its unit");
	if (split->missing_count > 1)
		text_printf(&text, " and %zu more", split->missing_count - 1);
	text_printf(&text, " are not known: %s", split->first_reason);
	*first = split->first_site;
	*reason = image_keep_text(info->image, text.data);
	return true;
}

void split_units_free(struct split_units *split)
{
	array_for_each(package, &split->packages)
		dwp_free(*package);
	array_free(&split->packages);
	map_free_values(&split->reasons);
	free(split->package_reason);
}
