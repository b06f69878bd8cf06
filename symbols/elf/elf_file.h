/* An open, checked ELF file, decompressed if need be. */
#pragma once

#include <gelf.h>

#include "arch/arch.h"
#include "util/error.h"
#include "util/text.h"

struct elf_file {
	char *path;
	Elf *elf;
	GElf_Ehdr header;
	const struct arch *arch;
	size_t section_count;
	char *build_id; /* hex, or NULL */
	/* The whole file, privately mapped or in memory. Writing to it changes nothing on disk. */
	uint8_t *bytes;
	size_t size;
	bool mapped;
	bool skimmed;	       /* its DWARF has been, at least once */
	size_t inflated;       /* bytes that compressed sections have unpacked to */
	ARRAY(void *) buffers; /* freed with the file */
};

/* Takes plain files and .xz, .zst and .gz ones, told apart by their content. */
struct error *elf_file_open(const char *path, struct elf_file **file);
/* The same for a file that is known as @path, but is reached in another way. */
struct error *elf_file_open_as(const char *access_path, const char *path, struct elf_file **file);
/* The same for bytes in memory, which are copied. @name is for messages. */
struct error *elf_file_from_memory(const char *name, const void *bytes, size_t size,
				   struct elf_file **file);
void elf_file_close(struct elf_file *file);
DEFINE_CLEANUP(struct elf_file *, elf_file_close)

/* Never NULL. */
const char *elf_file_section_name(struct elf_file *file, const GElf_Shdr *header);
/* The first section of this name that has content in the file, or NULL. */
Elf_Scn *elf_file_section(struct elf_file *file, const char *name);
/* Its content as it is stored, or NULL. */
Elf_Data *elf_file_data(struct elf_file *file, const char *name);
/* The same for ".debug_NAME", which may also be called ".zdebug_NAME". */
Elf_Data *elf_file_debug_data(struct elf_file *file, const char *name);
/* The string at @offset, or NULL unless it ends inside @data. */
const char *elf_data_string(const Elf_Data *data, size_t offset);
bool elf_file_has_dwarf(struct elf_file *file);
/* Decompresses a section in place, if it is compressed. */
struct error *elf_file_inflate(struct elf_file *file, Elf_Scn *section);

/* The GNU build id among bare notes, as sysfs has them, in hex, or NULL. The caller frees it. */
char *notes_build_id(const void *notes, size_t size);
char *hex_string(const void *bytes, size_t size);
