/*
 * One compiled file (vmlinux, a module, a program or a library): its sections and symbols, and the
 * way to its debug data. Whatever these functions return lives as long as the image.
 */
#pragma once

#include "symbols/elf/address.h"
#include "symbols/elf/search.h"

struct btf;
struct Dwarf;
struct image;

enum symbol_kind {
	SYMBOL_FUNCTION,
	SYMBOL_IFUNC, /* the site is its resolver */
	SYMBOL_OBJECT,
	SYMBOL_LABEL, /* a name with no type, such as _stext */
};

struct symbol {
	const char *name;
	struct site site;
	const char *unit; /* the base name of a static symbol's source file, or NULL */
	uint32_t size;	  /* 0 if unknown; without a file, the distance to the next symbol */
	uint8_t kind;	  /* enum symbol_kind */
	bool global;
};

struct symbol_array {
	ARRAY_OF(struct symbol);
};

struct symbol_list {
	ARRAY_OF(const struct symbol *);
};

enum image_kind {
	IMAGE_VMLINUX,
	IMAGE_MODULE,
	IMAGE_PROGRAM, /* or library */
};

struct error *image_open(const char *path, const struct search_paths *paths, struct image **image);
/* Takes @file over, also on failure, and @debug_file, which may be NULL. */
struct error *image_from_file(struct elf_file *file, struct elf_file *debug_file,
			      const struct search_paths *paths, struct image **image);
void image_free(struct image *image);
DEFINE_CLEANUP(struct image *, image_free)

enum image_kind image_kind(const struct image *image);
const struct arch *image_arch(const struct image *image);
/* "vmlinux", the module's name, or the file's base name. */
const char *image_name(const struct image *image);
/* NULL for an image that was made from kallsyms alone. */
struct elf_file *image_file(const struct image *image);
/* Whether it is the running kernel's, or a loaded module's. */
bool image_is_live(const struct image *image);
const char *image_build_id(const struct image *image);

/*
 * What a higher layer keeps with the image: @size bytes, zeroed at the first call with this @clear,
 * which frees what they point to when the image goes.
 */
void *image_state(struct image *image, size_t size, void (*clear)(void *state));
/* A copy of @text that lives as long as the image. */
const char *image_keep_text(struct image *image, const char *text);

const struct section *image_sections(const struct image *image, size_t *count);
const struct section *image_section_named(const struct image *image, const char *name);
const struct section *image_section_by_index(const struct image *image, size_t elf_index);
bool image_site_at(const struct image *image, struct link_address address, struct site *site);
/*
 * Copies up to @size bytes, from the file or else from the running kernel, and returns how many.
 * A module's file is not relocated: see symbols/elf/reloc.h.
 */
size_t image_read(struct image *image, struct site site, void *into, size_t size);

/* Every symbol, by address. Padding (__pfx_, __cfi_) is left out. */
const struct symbol_array *image_symbol_array(const struct image *image);
/* Adds the symbols called exactly @name, by address. */
void image_symbols_named(struct image *image, const char *name, struct symbol_list *found);
/* Likewise those called @name or @name.ANYTHING. */
void image_symbols_of_family(struct image *image, const char *name, struct symbol_list *found);
/* NULL unless exactly one symbol has this name. */
const struct symbol *image_unique_symbol(struct image *image, const char *name);
/* The function or object that covers @site, or NULL. Of several names, a global one. */
const struct symbol *image_symbol_at(const struct image *image, struct site site);

/* The DWARF of this file or of its separate debug file. NULL if there is none. */
struct Dwarf *image_dwarf(struct image *image);
/* The debug files that were found and not used, each with the reason. */
const struct strings *image_refused_files(struct image *image);
/* Why there is none, and what to install. */
_error_ struct error *image_no_debuginfo(struct image *image);
/* The BTF of vmlinux, or of a module on top of vmlinux's. NULL if there is none. */
const struct btf *image_btf(struct image *image);

/* What a compiler's suffixes make of a function's symbol. */
enum symbol_role {
	ROLE_PLAIN, /* the function itself, perhaps renamed (.llvm.N, .lto_priv.N) */
	ROLE_CLONE, /* .isra, .constprop: arguments may have moved */
	ROLE_PART,  /* .part: the rest of a function, after its first tests */
	ROLE_COLD,  /* .cold, .warm, .eh, .__part: reached by a jump, and no entry */
};

enum symbol_role symbol_role(const char *name);
/* The length of the name without those suffixes. */
size_t symbol_base_length(const char *name);
/* In the name of a ROLE_COLD part, the length of the name of the symbol that it was split from. */
size_t symbol_owner_length(const char *name);
/* Whether the name is that of the padding before a function. */
bool name_is_padding(const char *name);
/* $x and $d only mark where code and data start. */
bool name_maps_code(const char *name);
bool symbol_covers(const struct symbol *symbol, struct site site);
bool symbol_is_code(const struct symbol *symbol);
