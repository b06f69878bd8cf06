/* Finds the file that vmlinux or a loaded module came from. */
#include <string.h>

#include "symbols/kernel/kernel_private.h"
#include "util/file.h"
#include "util/log.h"

static void read_module_list(struct kernel *kernel, const char *path)
{
	_text_ struct text text = {};

	error_ignore(file_read(path, &text));
	for (char *rest = text.data, *line; (line = next_line(&rest));) {
		_free_ char *name = NULL;
		void **slot;

		*strchrnul(line, ':') = '\0';
		*(strstr(path_base(line), ".ko") ?: strchr(line, '\0')) = '\0';
		name = module_canonical_name(path_base(line));
		slot = map_slot_string(&kernel->installed, name);
		*slot = *slot ?: xstrdup(line);
	}
}

/* Where a module is under /lib/modules/RELEASE, without .ko; or NULL. */
static const char *installed_stem(struct kernel *kernel, const char *name)
{
	_cleanup_(search_free) struct search lists = { .paths = &kernel->paths };

	if (!kernel->installed_read) {
		kernel->installed_read = true;
		search_add(&lists, "/lib/modules/%s/modules.dep", kernel_release(kernel));
		array_for_each(list, &lists.candidates)
			read_module_list(kernel, *list);
	}
	return map_get_string(&kernel->installed, name);
}

static void add_installed(struct search *search, struct kernel *kernel, const char *name)
{
	static const char *const endings[] = { "", ".xz", ".zst", ".gz" };
	const char *stem = installed_stem(kernel, name);

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		if (stem)
			search_add(search, "/lib/modules/%s/%s.ko%s", kernel_release(kernel), stem,
				   endings[i]);
		if (kernel->paths.symfs)
			search_add(search, "/%s.ko%s", name, endings[i]);
	}
}

static void add_module_debug_files(struct search *search, struct kernel *kernel, const char *name)
{
	static const char *const directories[] = { "/usr/lib/debug/lib", "/usr/lib/debug/usr/lib" };
	static const char *const own_directories[] = {
		"/lib/modules/%s/extra/%s.ko", "/lib/modules/%s/updates/%s.ko",
		"/usr/lib/debug/lib/modules/%s/extra/%s.ko",
		"/usr/lib/debug/lib/modules/%s/updates/%s.ko"
	};
	const char *stem = installed_stem(kernel, name), *release = kernel_release(kernel);

	for (size_t i = 0; stem && i < ARRAY_SIZE(directories); i++) {
		search_add(search, "%s/modules/%s/%s.ko", directories[i], release, stem);
		search_add(search, "%s/modules/%s/%s.ko.debug", directories[i], release, stem);
	}
	if (stem) {
		search_add(search, "/lib/modules/%s/%s.ko", release, stem);
		search_add(search, "/lib/modules/%s/build/%s.ko", release,
			   str_after(stem, "kernel/") ?: stem);
	}
	/* Where one that was built by hand is put, perhaps without running depmod. */
	for (size_t i = 0; !stem && i < ARRAY_SIZE(own_directories); i++)
		search_add(search, own_directories[i], release, name);
	if (kernel->paths.symfs) {
		search_add(search, "/%s.ko", name);
		search_add(search, "/%s.ko.debug", name);
	}
}

static void add_vmlinux_files(struct search *search, struct kernel *kernel)
{
	static const char *const formats[] = {
		"/usr/lib/debug/boot/vmlinux-%s",
		"/usr/lib/debug/boot/vmlinux-%s.debug",
		"/usr/lib/debug/lib/modules/%s/vmlinux",
		"/usr/lib/debug/usr/lib/modules/%s/vmlinux.debug",
		"/usr/lib/debug/vmlinux-%s",
		"/boot/vmlinux-%s",
		"/lib/modules/%s/build/vmlinux",
		"/lib/modules/%s/vmlinux",
	};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		search_add(search, formats[i], kernel_release(kernel));
	if (kernel->paths.symfs)
		search_add(search, "/vmlinux");
}

static struct search search_for(struct module *module, bool needs_dwarf)
{
	return (struct search){ .paths = &module->kernel->paths,
				.build_id = module_build_id(module),
				.needs_dwarf = needs_dwarf };
}

static struct elf_file *finish_search(struct module *module, struct search *search,
				      bool may_download)
{
	/* Without a build id, nothing shows that a file is the one that was loaded. */
	struct elf_file *file = search->build_id ? search_run(search) : NULL;

	if (!file && may_download)
		file = search_ask_debuginfod(search);
	array_for_each(reason, &search->refused)
		strings_add_once(&module->refused, *reason);
	return file;
}

/* This machine is searched once, and so are debuginfod's servers if @may_download. */
static void seek_debug_file(struct module *module, bool may_download)
{
	struct kernel *kernel = module->kernel;
	_cleanup_(search_free) struct search search = search_for(module, true);

	if (!module->debug_file_sought_here) {
		if (!module->name && kernel->paths.vmlinux)
			strings_add(&search.candidates, kernel->paths.vmlinux);
		if (module->known_path)
			strings_add(&search.candidates, module->known_path);
		if (module->name)
			add_module_debug_files(&search, kernel, module->name);
		else
			add_vmlinux_files(&search, kernel);
		search_add_build_id(&search);
	}
	if (!module->debug_file && !module->debug_file_sought)
		module->debug_file = finish_search(module, &search, may_download);
	module->debug_file_sought_here = true;
	module->debug_file_sought |= may_download;
}

void module_suggest_file(struct module *module, const char *path)
{
	module->known_path = module->known_path ?: xstrdup(path);
	module->debug_file_sought_here = module->debug_file_sought;
}

bool module_has_image(const struct module *module)
{
	return module->image;
}

bool module_has_debug_file(struct module *module)
{
	if (module->image)
		return image_dwarf_file(module->image);
	if (module->preload)
		return true;
	seek_debug_file(module, true);
	return module->debug_file;
}

/* The file with the code, for want of a debug file that has it too. */
static struct elf_file *seek_plain_file(struct module *module)
{
	_cleanup_(search_free) struct search search = search_for(module, false);

	if (module->known_path)
		strings_add(&search.candidates, module->known_path);
	if (module->name)
		add_installed(&search, module->kernel, module->name);
	else if (module->kernel->paths.vmlinux)
		strings_add(&search.candidates, module->kernel->paths.vmlinux);
	return finish_search(module, &search, false);
}

static size_t read_live(struct module *module, struct site site, void *into, size_t size)
{
	struct address address;

	return module_address_of(module, site, &address)
		       ? kernel_read(module->kernel, address, into, size)
		       : 0;
}

static size_t read_in_place(struct module *module, struct site site, void *into, size_t size)
{
	return kernel_read(module->kernel, (struct address){ site_link(site).value }, into, size);
}

static const char *name_in_place(struct module *module, struct link_address link, int64_t *offset)
{
	struct address address = { link.value };
	const struct ksym *ksym = kallsyms_at(kernel_kallsyms(module->kernel), address, NULL);

	if (ksym)
		*offset = (int64_t)(address.value - ksym->address.value);
	return ksym ? ksym->name : NULL;
}

static const char *name_live(struct module *module, struct link_address link, int64_t *offset)
{
	/* Only in an image that was made from kallsyms are link addresses the real ones. */
	return module->image->file ? NULL : name_in_place(module, link, offset);
}

struct image *module_image_for_now(struct module *module)
{
	static const struct live_ops live = { read_in_place, module_btf, name_in_place };
	const struct ksym *code = kallsyms_unique(kernel_kallsyms(module->kernel), NULL, "_stext");
	struct image *image;
	char byte;

	if (module->image || module->preload || !code ||
	    !kernel_read(module->kernel, code->address, &byte, 1))
		return NULL;
	image = image_from_kallsyms(module);
	image->module = module;
	image->live = &live;
	image->debug_file_sought = true;
	return image;
}

static void adopt_image(struct module *module, struct image *image)
{
	static const struct live_ops live = { read_live, module_btf, name_live };

	module->image = image;
	image->module = module;
	image->live = &live;
	image->debug_file_sought |= module->debug_file_sought;
	image->release = image->release ?: xstrdup(kernel_release(module->kernel));
	array_for_each(reason, &module->refused)
		strings_add_once(&image->refused, *reason);
}

static bool has_code(struct elf_file *file)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		GElf_Shdr header;

		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR &&
		    header.sh_size)
			return header.sh_type != SHT_NOBITS;
	}
	return false;
}

void module_preload(struct module *module)
{
	if (module->image || module->preload)
		return;
	seek_debug_file(module, false);
	if (!module->debug_file || !has_code(module->debug_file))
		return;
	module->preload = preload_start(take(module->debug_file), &module->kernel->paths);
	/* The file is gone from here, and is sought again if the thread makes no image of it. */
	module->debug_file_sought = module->debug_file_sought_here = false;
}

bool module_image_is_ready(const struct module *module)
{
	return module->image || preload_is_done(module->preload);
}

static struct image *open_image(struct module *module)
{
	struct elf_file *file = NULL, *debug_file;
	struct image *image = NULL;

	seek_debug_file(module, true);
	debug_file = take(module->debug_file);
	if (!debug_file || !has_code(debug_file))
		file = seek_plain_file(module);
	file = file ?: take(debug_file);
	if (file)
		error_ignore(image_from_file(file, debug_file, &module->kernel->paths, &image));
	return image;
}

struct image *module_image(struct module *module)
{
	struct image *image;

	if (module->image)
		return module->image;
	image = preload_finish(take(module->preload)) ?: open_image(module);
	if (image && !image_symbol_array(image)->count)
		image_free(take(image));
	adopt_image(module, image ?: image_from_kallsyms(module));
	return module->image;
}

struct error *module_use_image(struct module *module, struct image *image)
{
	_cleanup_(image_freep) struct image *offered = image;
	const char *loaded = module_build_id(module), *name = module->name ?: "kernel";

	if (!str_equal(loaded, image->build_id))
		return error_failed("%s is of another build than the running %s: its build id is "
				    "%s, not %s",
				    image->file->path, name, image->build_id ?: "missing",
				    loaded ?: "missing");
	if (!loaded)
		log_warning("the running %s has no build id; trusting that %s is its file", name,
			    image->file->path);
	if (!module->image)
		adopt_image(module, take(offered));
	return NULL;
}

struct module *image_module(const struct image *image)
{
	return image->module;
}

static bool is_built_in(struct kernel *kernel, const char *name)
{
	_text_ struct text text = {};
	_free_ char *list = NULL, *wanted = xasprintf("/%s.ko\n", name);

	kernel_read_file(kernel, &text, "/lib/modules/%s/modules.builtin", kernel_release(kernel));
	list = module_canonical_name(text_string(&text));
	return strstr(list, wanted);
}

struct error *kernel_module_missing(struct kernel *kernel, const char *name)
{
	_free_ char *canonical = module_canonical_name(name), *nearest = NULL;
	struct suggestions near = { .typed = canonical };
	struct error *err;

	if (installed_stem(kernel, canonical))
		return error_hint(error_new(ERROR_NOT_FOUND, "module %s is not loaded", canonical),
				  "load it with: modprobe %s", canonical);
	if (is_built_in(kernel, canonical))
		return error_hint(error_new(ERROR_NOT_FOUND, "%s is built into this kernel", name),
				  "leave out -m %s", name);
	array_for_each(module, kernel_modules(kernel))
		suggestions_offer(&near, (*module)->name ?: "");
	map_for_each(entry, &kernel->installed)
		suggestions_offer(&near, entry->key);
	nearest = suggestions_finish(&near);
	err = error_new(ERROR_NOT_FOUND, "module %s is not loaded, and not installed for %s", name,
			kernel_release(kernel));
	return nearest ? error_hint(err, "did you mean %s?", nearest)
		       : error_hint(err,
				    "load it with insmod or modprobe; lsmod lists what is loaded");
}

struct error *kernel_open_installed(struct kernel *kernel, const char *name, struct image **image)
{
	_cleanup_(search_free) struct search search = { .paths = &kernel->paths };
	_free_ char *canonical = module_canonical_name(name);
	struct elf_file *file;

	add_installed(&search, kernel, canonical);
	file = search_run(&search);
	if (file)
		return image_from_file(file, NULL, &kernel->paths, image);
	if (search.refused.count)
		return error_failed("%s", search.refused.items[0]);
	return kernel_module_missing(kernel, name);
}
