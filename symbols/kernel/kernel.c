/* The running kernel as proc and sysfs describe it. */
#include <bpf/btf.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "symbols/kernel/kernel_private.h"
#include "util/file.h"

struct kernel *kernel_new_recorded(const char *root, const struct search_paths *paths)
{
	struct kernel *kernel = xcalloc(1, sizeof(*kernel));

	kernel->root = xstrdup(root);
	if (paths)
		kernel->paths = *paths;
	return kernel;
}

struct kernel *kernel_new(const struct search_paths *paths)
{
	return kernel_new_recorded("", paths);
}

static void module_free(struct module *module)
{
	preload_cancel(module->preload);
	image_free(module->image);
	elf_file_close(module->debug_file);
	btf__free(module->btf);
	strings_free(&module->refused);
	free(module->section_starts);
	free(module->known_path);
	free(module->build_id);
	free(module->name);
	free(module);
}

void kernel_free(struct kernel *kernel)
{
	if (!kernel)
		return;
	array_for_each(module, &kernel->modules)
		module_free(*module);
	array_free(&kernel->modules);
	array_free(&kernel->patches);
	kallsyms_free(&kernel->kallsyms);
	map_free_values(&kernel->installed);
	map_free_values(&kernel->config);
	kcore_close(kernel->kcore);
	free(kernel->release);
	free(kernel->root);
	free(kernel);
}

void kernel_read_file(const struct kernel *kernel, struct text *into, const char *format, ...)
{
	_free_ char *path = FORMAT_ARGUMENTS(format), *full = xasprintf("%s%s", kernel->root, path);

	if (error_ignore(file_read(full, into)))
		text_free(into);
}

const char *kernel_release(struct kernel *kernel)
{
	if (!kernel->release)
		kernel->release = file_read_line("%s/proc/sys/kernel/osrelease", kernel->root)
					  ?: xstrdup("unknown");
	return kernel->release;
}

struct kallsyms *kernel_kallsyms(struct kernel *kernel)
{
	struct text text = {};

	if (!kernel->kallsyms_read) {
		kernel->kallsyms_read = true;
		kernel_modules(kernel); /* first, so that no load id is newer than the symbols */
		kernel_read_file(kernel, &text, "/proc/kallsyms");
		kallsyms_parse(&kernel->kallsyms, text_take(&text));
	}
	return &kernel->kallsyms;
}

size_t kernel_read(struct kernel *kernel, struct address address, void *into, size_t size)
{
	if (!kernel->kcore_tried) {
		_free_ char *path = xasprintf("%s/proc/kcore", kernel->root);

		kernel->kcore_tried = true;
		kernel->kcore = kcore_open(path);
	}
	return kernel->kcore ? kcore_read(kernel->kcore, address, into, size) : 0;
}

static void read_config(struct kernel *kernel)
{
	_free_ char *packed = xasprintf("%s/proc/config.gz", kernel->root);
	_free_ char *plain = xasprintf("%s/boot/config-%s", kernel->root, kernel_release(kernel));
	gzFile file = gzopen(packed, "re") ?: gzopen(plain, "re");
	char line[512];

	while (file && gzgets(file, line, sizeof(line))) {
		char *value = strchr(line, '=');
		void **slot;

		if (!value || line[0] == '#')
			continue;
		*value++ = '\0';
		slot = map_slot_string(&kernel->config, line);
		free(*slot);
		*slot = xstrndup(value, strcspn(value, "\n"));
	}
	if (file)
		gzclose(file);
}

const char *kernel_config(struct kernel *kernel, const char *option)
{
	_free_ char *name = xasprintf("CONFIG_%s", str_after(option, "CONFIG_") ?: option);

	if (!kernel->config_read)
		read_config(kernel);
	kernel->config_read = true;
	return kernel->config.count ? map_get_string(&kernel->config, name) ?: "n" : NULL;
}

/* Only the real-time patches make the file in sysfs. The version is "#1 SMP PREEMPT_RT ...". */
bool kernel_is_realtime(struct kernel *kernel)
{
	_free_ char *version = file_read_line("%s/proc/sys/kernel/version", kernel->root);

	return (version && strstr(version, " PREEMPT_RT")) ||
	       file_exists("%s/sys/kernel/realtime", kernel->root);
}

bool kernel_cache_is_merged(struct kernel *kernel, const char *cache)
{
	_free_ char *aliases = strchr(cache, '/') ? NULL
						  : file_read_line("%s/sys/kernel/slab/%s/aliases",
								   kernel->root, cache);

	return !str_equal(aliases, "0");
}

/* sysfs never uses an inode number twice, and makes a module's files anew on each load. */
static uint64_t read_load_id(const struct kernel *kernel, const char *name)
{
	_free_ char *path = xasprintf("%s/sys/module/%s/initstate", kernel->root, name);
	struct stat status;

	return stat(path, &status) ? 0 : status.st_ino;
}

static void add_module(struct kernel *kernel, char *name)
{
	struct module *module = xcalloc(1, sizeof(*module));

	module->kernel = kernel;
	module->name = name;
	module->load_id = name ? read_load_id(kernel, name) : 0;
	array_push(&kernel->modules, module);
}

const struct module_list *kernel_modules(struct kernel *kernel)
{
	_text_ struct text text = {};

	if (kernel->modules.count)
		return &kernel->modules;
	add_module(kernel, NULL);
	kernel_read_file(kernel, &text, "/proc/modules");
	for (char *rest = text.data, *line; (line = next_line(&rest));)
		if (*line)
			add_module(kernel, xstrndup(line, strcspn(line, " ")));
	return &kernel->modules;
}

struct module *kernel_module(struct kernel *kernel, const char *name)
{
	_free_ char *canonical = module_canonical_name(name);

	array_for_each(module, kernel_modules(kernel))
		if (str_equal((*module)->name, canonical))
			return *module;
	return NULL;
}

const char *module_name(const struct module *module)
{
	return module->name;
}

struct kernel *module_kernel(const struct module *module)
{
	return module->kernel;
}

const char *module_build_id(struct module *module)
{
	_text_ struct text notes = {};

	if (module->build_id_read)
		return module->build_id;
	if (module->name)
		kernel_read_file(module->kernel, &notes, "/sys/module/%s/notes/.note.gnu.build-id",
				 module->name);
	else
		kernel_read_file(module->kernel, &notes, "/sys/kernel/notes");
	module->build_id = notes_build_id(notes.data, notes.length);
	module->build_id_read = true;
	return module->build_id;
}

uint64_t module_load_id(const struct module *module)
{
	return module->load_id;
}

struct address module_section_start(const struct module *module, const char *section)
{
	_free_ char *line = NULL;
	struct address start = {};

	if (!strchr(section, '/'))
		line = file_read_line("%s/sys/module/%s/sections/%s", module->kernel->root,
				      module->name, section);
	return line && parse_u64(line, 16, &start.value) ? start : (struct address){};
}

static struct btf *load_btf(struct module *module, const char *name, struct btf *base)
{
	_free_ char *path = xasprintf("%s/sys/kernel/btf/%s", module->kernel->root, name);

	if (!module->btf_read && file_exists("%s", path))
		module->btf = btf__parse_raw_split(path, base);
	module->btf_read = true;
	return module->btf;
}

const struct btf *kernel_btf(struct kernel *kernel)
{
	return load_btf(kernel_module(kernel, NULL), "vmlinux", NULL);
}

const struct btf *module_btf(struct module *module)
{
	struct btf *base = load_btf(kernel_module(module->kernel, NULL), "vmlinux", NULL);

	return base && module->name ? load_btf(module, module->name, base) : base;
}
