#include "symbols/user/program.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "symbols/elf/image_private.h"

#define VERSION_HIDDEN 0x8000

static bool next_segment(struct image *image, int *index, GElf_Phdr *segment)
{
	while (gelf_getphdr(image->file->elf, (*index)++, segment))
		if (segment->p_type == PT_LOAD)
			return true;
	return false;
}

bool program_file_offset(struct image *image, struct site site, uint32_t flags, uint64_t *offset)
{
	uint64_t address = site_link(site).value;
	GElf_Phdr segment;

	for (int index = 0; site.section->bytes && next_segment(image, &index, &segment);) {
		if (address - segment.p_vaddr >= segment.p_filesz ||
		    (segment.p_flags & flags) != flags)
			continue;
		*offset = segment.p_offset + address - segment.p_vaddr;
		/* The code was read through its section, so both must mean the same bytes. */
		return *offset == site.section->bytes - image->file->bytes + site.offset;
	}
	return false;
}

bool program_site_at_offset(struct image *image, uint64_t offset, struct site *site)
{
	GElf_Phdr segment;

	for (int index = 0; next_segment(image, &index, &segment);)
		if (offset - segment.p_offset < segment.p_filesz)
			return image_site_at(image,
					     (struct link_address){ segment.p_vaddr + offset -
								    segment.p_offset },
					     site);
	return false;
}

bool program_code_mapped_at(struct image *image, uint64_t offset, struct link_address *start)
{
	GElf_Phdr segment;

	for (int index = 0; next_segment(image, &index, &segment);) {
		start->value = segment.p_vaddr + offset - segment.p_offset;
		if (segment.p_flags & PF_X &&
		    offset / getpagesize() >= segment.p_offset / getpagesize() &&
		    offset < segment.p_offset + segment.p_filesz)
			return true;
	}
	return false;
}

bool program_page_is_shared(struct image *image, uint64_t offset)
{
	uint64_t page = offset / getpagesize();
	GElf_Phdr segment;
	int count = 0;

	for (int index = 0; next_segment(image, &index, &segment);)
		count += segment.p_flags & PF_W && segment.p_filesz &&
			 segment.p_offset / getpagesize() <= page &&
			 (segment.p_offset + segment.p_filesz - 1) / getpagesize() >= page;
	return count > 1;
}

bool elf_file_is_debug_only(struct elf_file *file)
{
	bool hollow = false;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
			continue;
		if (header.sh_type != SHT_NOBITS)
			return false;
		hollow = true;
	}
	return hollow;
}

char *elf_file_fingerprint(struct elf_file *file)
{
	struct text text = {};
	GElf_Phdr segment;

	text_add(&text, file->build_id ?: "");
	for (int index = 0; gelf_getphdr(file->elf, index, &segment); index++) {
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
			continue;
		text_printf(&text, " %lx+%lx", segment.p_offset, segment.p_filesz);
		if (!file->build_id && segment.p_offset <= file->size &&
		    segment.p_filesz <= file->size - segment.p_offset)
			text_printf(&text, ":%08lx",
				    crc32_z(0, file->bytes + segment.p_offset, segment.p_filesz));
	}
	return text_take(&text);
}

bool program_is_go_at(struct image *image, uint64_t file_offset)
{
	struct site site;

	return program_site_at_offset(image, file_offset, &site) && pclntab_covers(image, site);
}

bool program_has_exceptions(struct image *image)
{
	static const char *const marks[] = { "__gxx_personality_v0", "rust_eh_personality",
					     "libstdc++.so", "libc++.so", "__cxa_throw" };
	const Elf_Data *names = elf_file_data(image->file, ".dynstr");

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
		if (image_unique_symbol(image, marks[i]) ||
		    (names && memmem(names->d_buf, names->d_size, marks[i], strlen(marks[i]))))
			return true;
	/* glibc has such a table only to cancel threads, which a return probe does not disturb. */
	return image_section_named(image, ".gcc_except_table") &&
	       !image_section_named(image, "__libc_IO_vtables") &&
	       !str_starts(image->name, "libc.so");
}

struct version_names {
	ARRAY_OF(const char *);
};

static void read_version_names(struct elf_file *file, const Elf_Data *strings,
			       struct version_names *names)
{
	Elf_Data *data = elf_file_data(file, ".gnu.version_d");
	GElf_Verdef definition;
	GElf_Verdaux name;

	for (int64_t at = 0; at <= INT_MAX && gelf_getverdef(data, (int)at, &definition) &&
			     gelf_getverdaux(data, (int)(at + definition.vd_aux), &name);
	     at += definition.vd_next) {
		while (names->count <= definition.vd_ndx)
			array_push(names, NULL);
		if (!(definition.vd_flags & VER_FLG_BASE))
			names->items[definition.vd_ndx] = elf_data_string(strings, name.vda_name);
		if (!definition.vd_next)
			return;
	}
}

void program_exports(struct image *image, struct exported_list *exports)
{
	Elf_Data *versions = elf_file_data(image->file, ".gnu.version");
	_array_ struct version_names names = {};
	struct symbol_table table;

	if (!symbol_table_find(image->file, SHT_DYNSYM, &table))
		return;
	read_version_names(image->file, table.names, &names);
	for (size_t i = 1; i < table.count; i++) {
		const Elf64_Sym *entry = &table.entries[i];
		struct exported made = { .name = elf_data_string(table.names, entry->st_name) };
		int type = ELF64_ST_TYPE(entry->st_info);
		GElf_Versym version = 0;

		if (!made.name || !symbol_table_section(&table, i) ||
		    (type != STT_FUNC && type != STT_GNU_IFUNC) ||
		    !image_site_at(image, (struct link_address){ entry->st_value }, &made.site))
			continue;
		gelf_getversym(versions, (int)i, &version);
		made.kind = type == STT_FUNC ? SYMBOL_FUNCTION : SYMBOL_IFUNC;
		version &= ~VERSION_HIDDEN;
		made.version = version < names.count ? names.items[version] : NULL;
		array_push(exports, made);
	}
}

bool program_pointer_at(struct image *image, struct site slot, struct link_address *value)
{
	Elf_Data *data = elf_file_data(image->file, ".rela.dyn");
	struct symbol_table table;
	GElf_Rela relocation;

	for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
		size_t symbol = ELF64_R_SYM(relocation.r_info);

		if (relocation.r_offset != site_link(slot).value)
			continue;
		value->value = relocation.r_addend;
		if (image_arch(image)->relocation_kind(ELF64_R_TYPE(relocation.r_info)) ==
		    RELOCATION_LOAD_RELATIVE)
			return true;
		if (!symbol_table_find(image->file, SHT_DYNSYM, &table) || symbol >= table.count ||
		    !symbol_table_section(&table, symbol) ||
		    ELF64_ST_TYPE(table.entries[symbol].st_info) != STT_FUNC)
			return false;
		value->value += table.entries[symbol].st_value;
		return true;
	}
	return image_read(image, slot, &value->value, sizeof(value->value)) == sizeof(value->value);
}

bool program_got_value(struct image *image, struct site slot, struct link_address *value)
{
	return str_equal(slot.section->name, ".got") && program_pointer_at(image, slot, value);
}
