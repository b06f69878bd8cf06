/*
 * The running kernel: its modules, the files they came from, and where each site is in memory.
 * Everything is read on first use and kept, and lives as long as the kernel object. Make a new one
 * to see modules that were loaded since.
 */
#pragma once

#include "symbols/dwarf/debuginfo.h"
#include "symbols/kernel/kallsyms.h"

struct kernel;
/* vmlinux, or a loaded module. */
struct module;

struct module_list {
	ARRAY_OF(struct module *);
};

/* Reads nothing yet. @paths is copied, and may be NULL. */
struct kernel *kernel_new(const struct search_paths *paths);
/* For tests: reads proc/ and sys/ under @root, where a kernel's files were recorded. */
struct kernel *kernel_new_recorded(const char *root, const struct search_paths *paths);
void kernel_free(struct kernel *kernel);
DEFINE_CLEANUP(struct kernel *, kernel_free)

const char *kernel_release(struct kernel *kernel);
/* Empty if it cannot be read. */
struct kallsyms *kernel_kallsyms(struct kernel *kernel);
/* NULL if the kernel has none. */
const struct btf *kernel_btf(struct kernel *kernel);
/* Reads the kernel's memory through /proc/kcore, and returns how many bytes it got. */
size_t kernel_read(struct kernel *kernel, struct address address, void *into, size_t size);
/* An option's value in the kernel's configuration: "y", "m", "n" if unset; NULL if unknown. */
const char *kernel_config(struct kernel *kernel, const char *option);
/* Whether it is a PREEMPT_RT kernel, where most locks are rt_mutexes. */
bool kernel_is_realtime(struct kernel *kernel);
/* Whether a slab cache also serves other names. One that cannot be asked may. */
bool kernel_cache_is_merged(struct kernel *kernel, const char *cache);

/* vmlinux first, then the modules, the newest first. */
const struct module_list *kernel_modules(struct kernel *kernel);
/* By name, with - or _. NULL names vmlinux. Returns NULL if it is not loaded. */
struct module *kernel_module(struct kernel *kernel, const char *name);
/* Says why there is no such module, and what to do. */
_error_ struct error *kernel_module_missing(struct kernel *kernel, const char *name);
/* Opens an installed module's file, loaded or not. */
struct error *kernel_open_installed(struct kernel *kernel, const char *name, struct image **image);

/* NULL for vmlinux. */
const char *module_name(const struct module *module);
struct kernel *module_kernel(const struct module *module);
/* Of what is loaded; NULL if it has none. */
const char *module_build_id(struct module *module);
/* With vmlinux's types as its base; NULL if it has none. */
const struct btf *module_btf(struct module *module);
/* Differs each time a module is loaded. 0 for vmlinux. */
uint64_t module_load_id(const struct module *module);
/* From a file of this very build if there is one, else from kallsyms. Never NULL. */
struct image *module_image(struct module *module);
/*
 * The caller's own image of the code in memory, whose link addresses are the real ones. NULL if
 * module_image() is open or being opened from this machine's files, or if memory cannot be read.
 */
struct image *module_image_for_now(struct module *module);
/* Starts to make module_image() in the background, if a debug file with the code is on this
 * machine. */
void module_preload(struct module *module);
/* Whether module_image() would neither search nor wait. */
bool module_image_is_ready(const struct module *module);
/* A file to try first for that image. Like any other, it is used only if it is of this build. */
void module_suggest_file(struct module *module, const char *path);
/* Whether that image is open already. */
bool module_has_image(const struct module *module);
/* Whether that image has DWARF. Cheaper than opening it when it has none. */
bool module_has_debug_file(struct module *module);
/* Makes @image the module's own, and takes it over; fails if it is of another build. */
struct error *module_use_image(struct module *module, struct image *image);
/* The module whose image this is, or NULL. */
struct module *image_module(const struct image *image);

/* These are false when the answer is not certain. */
bool module_address_of(struct module *module, struct site site, struct address *address);
bool module_site_of(struct module *module, struct address address, struct site *site);
/* Whether functions lie in another order than in the file, as under FGKASLR. */
bool module_is_shuffled(struct module *module);
/* The module and site of any address in code or static data. */
bool kernel_site_of(struct kernel *kernel, struct address address, struct module **module,
		    struct site *site);
/* debuginfo_frames_at() for a run-time address. Adds nothing without debug data. */
void kernel_frames_at(struct kernel *kernel, struct address address, struct source_frames *frames);
