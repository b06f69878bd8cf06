/* What only programs and libraries have: segments, a language runtime, a dynamic symbol table. */
#pragma once

#include "symbols/elf/pclntab.h"

/* Where the loader takes @site from. False unless a segment with all of @flags (PF_X) maps it. */
bool program_file_offset(struct image *image, struct site site, uint32_t flags, uint64_t *offset);
bool program_site_at_offset(struct image *image, uint64_t offset, struct site *site);
/* The link address of the page that a mapping of code from this file offset starts with. */
bool program_code_mapped_at(struct image *image, uint64_t offset, struct link_address *start);
/* Whether more than one writable segment maps the page that holds this file offset. */
bool program_page_is_shared(struct image *image, uint64_t offset);

/* Whether it has a program's sections, but not their code. */
bool elf_file_is_debug_only(struct elf_file *file);
/* Text that changes when the file's code does. The caller frees it. */
char *elf_file_fingerprint(struct elf_file *file);

/* False also for the C code in a Go program. */
bool program_is_go_at(struct image *image, uint64_t file_offset);
/* Whether its functions may be left by a C++ exception or a Rust panic. */
bool program_has_exceptions(struct image *image);

/* A function in the dynamic symbol table. */
struct exported {
	const char *name;
	const char *version; /* or NULL */
	enum symbol_kind kind;
	struct site site;
};

struct exported_list {
	ARRAY_OF(struct exported);
};

void program_exports(struct image *image, struct exported_list *exports);
/* What a pointer is when the file has been loaded, if that is in this file. */
bool program_pointer_at(struct image *image, struct site slot, struct link_address *value);
/* The same, only for a slot of the global offset table. */
bool program_got_value(struct image *image, struct site slot, struct link_address *value);
