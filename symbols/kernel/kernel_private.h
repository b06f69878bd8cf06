/* What the files about the running kernel share. For symbols/ only. */
#pragma once

#include "symbols/dwarf/preload.h"
#include "symbols/elf/image_private.h"
#include "symbols/kernel/kernel.h"
#include "util/map.h"

struct kernel {
	char *root; /* "" for this machine */
	struct search_paths paths;
	char *release;
	struct kallsyms kallsyms;
	bool kallsyms_read;
	struct module_list modules;
	struct map installed; /* a module's name, to its path under /lib/modules/RELEASE */
	bool installed_read;
	struct map config;
	bool config_read;
	struct kcore *kcore;
	bool kcore_tried;
	struct module_list patches;
	bool patches_read;
};

struct module {
	struct kernel *kernel;
	char *name;
	uint64_t load_id;
	char *build_id;
	bool build_id_read;
	char *known_path; /* a file to try first, or NULL */
	struct image *image;
	struct elf_file *debug_file;			/* found, and not yet part of an image */
	bool debug_file_sought_here, debug_file_sought; /* the second: also with debuginfod */
	struct preload *preload;			/* an image that is being made, or NULL */
	struct strings refused;
	struct btf *btf;
	bool btf_read;

	/* What symbols/kernel/kaslr.c has measured. */
	bool measured, shuffled, kaslr_offset_sought, kaslr_offset_known;
	uint64_t kaslr_offset;	  /* of vmlinux: run-time address less link address */
	uint64_t *section_starts; /* of a module: by section; 0 not yet read, 1 unknown */
};

/* A file of proc/ or sys/. Empty if it cannot be read. */
_printf_(3, 4) void kernel_read_file(const struct kernel *kernel, struct text *into,
				     const char *format, ...);
/* A module's section's address, as sysfs gives it; 0 if unknown. */
struct address module_section_start(const struct module *module, const char *section);
/* Makes an image of what kallsyms lists for the module. */
struct image *image_from_kallsyms(struct module *module);

struct kcore;
struct kcore *kcore_open(const char *path);
size_t kcore_read(const struct kcore *kcore, struct address address, void *into, size_t size);
void kcore_close(struct kcore *kcore);
