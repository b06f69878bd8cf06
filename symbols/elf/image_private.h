/* What the files that build and complete an image share. For symbols/ only. */
#pragma once

#include <pthread.h>

#include "symbols/elf/name_index.h"
#include "symbols/elf/reloc.h"
#include "util/map.h"

struct module;

struct relocation_list {
	ARRAY_OF(struct relocation);
};

/* An ELF symbol table, read in place. */
struct symbol_table {
	const Elf64_Sym *entries;
	size_t count;
	const Elf_Data *names;
	const uint32_t *wide_indexes; /* SHT_SYMTAB_SHNDX, or NULL */
};

/* How an image that belongs to a loaded module asks the running kernel for what its file lacks. */
struct live_ops {
	size_t (*read)(struct module *module, struct site site, void *into, size_t size);
	const struct btf *(*btf)(struct module *module);
	/* The name at a link address that lies outside the image, as a call in live code gives. */
	const char *(*name_at)(struct module *module, struct link_address address, int64_t *offset);
};

struct image_state {
	void *data;
	void (*clear)(void *state);
};

struct image {
	enum image_kind kind;
	char *name;
	char *build_id;
	char *release; /* of the kernel that it belongs to, or NULL */
	struct search_paths paths;
	struct elf_file *file;
	struct elf_file *debug_file; /* NULL while unknown, and when @file has the DWARF */
	struct elf_file *mini_file;  /* MiniDebugInfo */
	bool debug_file_sought;
	struct strings refused; /* debug files that were found and not used, with the reason */

	ARRAY(struct section) sections; /* by link address */
	uint32_t *section_of_index;	/* from an ELF index to an index in @sections + 1 */
	/* A thread may still be filling these in: read them through image_symbol_array(). */
	struct symbol_array symbols;
	struct name_index names;
	struct symbol_table own_table;
	pthread_t loader;
	bool loading;
	struct strings strings;		     /* names that are not in the file as they stand */
	struct relocation_list *relocations; /* one list for each section */

	ARRAY(struct image_state) states;

	struct Dwarf *dwarf, *shared_dwarf;
	struct elf_file *shared_file;
	bool dwarf_tried;
	struct btf *own_btf;
	bool btf_tried;

	struct module *module;
	const struct live_ops *live;
};

/* Sorts the sections. Do this before anything points to one. */
void image_order_sections(struct image *image);
void image_order_symbols(struct image *image);
/* The file with this image's DWARF, or NULL. */
struct elf_file *image_dwarf_file(struct image *image);

/* Fills in the image from its files. */
struct error *image_load_elf(struct image *image);
/* @type is SHT_SYMTAB or SHT_DYNSYM. False if the file has none. */
bool symbol_table_find(struct elf_file *file, uint32_t type, struct symbol_table *table);
/* The ELF index of an entry's section; 0 if it has none. */
size_t symbol_table_section(const struct symbol_table *table, size_t entry);
/* The link address of each section of @file, by ELF index. The caller frees it. */
uint64_t *elf_link_starts(struct elf_file *file);
/* Unpacks the file's debug sections and, in a module, applies their relocations. */
struct error *elf_prepare_dwarf(struct elf_file *file);
/* A module's name with _ for -, as the kernel has it. The caller frees it. */
char *module_canonical_name(const char *name);
