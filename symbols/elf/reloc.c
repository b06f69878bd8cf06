#include <string.h>

#include "symbols/elf/image_private.h"

struct rela_section {
	const Elf64_Rela *entries;
	size_t count;
	size_t applies_to; /* an ELF index */
};

static bool read_rela(Elf_Scn *section, struct rela_section *rela)
{
	const Elf_Data *data;
	GElf_Shdr header;

	if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
	    header.sh_flags & SHF_COMPRESSED)
		return false;
	data = elf_getdata(section, NULL);
	if (!data || !data->d_buf)
		return false;
	*rela = (struct rela_section){ data->d_buf, data->d_size / sizeof(Elf64_Rela),
				       header.sh_info };
	return true;
}

static int compare_relocations(const void *a, const void *b)
{
	return compare_numbers(((const struct relocation *)a)->offset,
			       ((const struct relocation *)b)->offset);
}

static void add_relocations(const struct image *image, const struct symbol_table *table,
			    const struct rela_section *rela, struct relocation_list *list)
{
	for (const Elf64_Rela *entry = rela->entries; entry < rela->entries + rela->count;
	     entry++) {
		size_t symbol = ELF64_R_SYM(entry->r_info);
		enum relocation_kind kind =
			image_arch(image)->relocation_kind(ELF64_R_TYPE(entry->r_info));
		struct relocation relocation = {
			.offset = entry->r_offset,
			.relative = kind == RELOCATION_PC_RELATIVE,
			.in_page = kind == RELOCATION_IN_PAGE,
			.addend = entry->r_addend,
		};

		if (!symbol || symbol >= table->count)
			continue;
		relocation.target.section =
			image_section_by_index(image, symbol_table_section(table, symbol));
		if (relocation.target.section)
			relocation.target.offset = table->entries[symbol].st_value;
		else
			relocation.import =
				elf_data_string(table->names, table->entries[symbol].st_name) ?: "";
		array_push(list, relocation);
	}
	array_sort(list, compare_relocations);
}

static void load_relocations(struct image *image)
{
	struct symbol_table table;

	image->relocations = xcalloc(image->sections.count, sizeof(*image->relocations));
	if (image->kind != IMAGE_MODULE || !image->file ||
	    !symbol_table_find(image->file, SHT_SYMTAB, &table))
		return;
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(image->file->elf, scn));) {
		struct rela_section rela;
		const struct section *section =
			read_rela(scn, &rela) ? image_section_by_index(image, rela.applies_to)
					      : NULL;

		if (section)
			add_relocations(image, &table, &rela,
					&image->relocations[section - image->sections.items]);
	}
}

const struct relocation *image_relocations(struct image *image, const struct section *section,
					   size_t *count)
{
	const struct relocation_list *list;

	if (!image->relocations)
		load_relocations(image);
	list = &image->relocations[section - image->sections.items];
	*count = list->count;
	return list->items;
}

const struct relocation *image_relocation_in(struct image *image, struct site site, size_t size)
{
	struct relocation key = { .offset = site.offset - 1 };
	size_t count, first = 0;
	const struct relocation *all = image_relocations(image, site.section, &count);

	if (site.offset)
		first = array_upper_bound(&key, all, count, sizeof(key), compare_relocations);
	return first < count && all[first].offset - site.offset < size ? &all[first] : NULL;
}

/* The link address of each symbol; for one in a debug section, its offset there. */
static uint64_t *symbol_values(struct elf_file *file, const struct symbol_table *table)
{
	_free_ uint64_t *starts = elf_link_starts(file);
	uint64_t *values = xcalloc(table->count, sizeof(*values));

	for (size_t i = 1; i < table->count; i++) {
		size_t index = symbol_table_section(table, i);

		if (index && index < file->section_count)
			values[i] = starts[index] + table->entries[i].st_value;
	}
	return values;
}

/* libdwfl can do this too, but takes ten times as long over a large module's million entries. */
static void apply(const struct arch *arch, const struct rela_section *rela, const uint64_t *values,
		  size_t value_count, Elf_Data *data)
{
	for (const Elf64_Rela *entry = rela->entries; entry < rela->entries + rela->count;
	     entry++) {
		size_t symbol = ELF64_R_SYM(entry->r_info);
		enum relocation_kind kind = arch->relocation_kind(ELF64_R_TYPE(entry->r_info));
		uint64_t value, room;

		if (symbol >= value_count || entry->r_offset >= data->d_size)
			continue;
		value = values[symbol] + entry->r_addend;
		room = data->d_size - entry->r_offset;
		if (kind == RELOCATION_32 && room >= 4)
			memcpy((char *)data->d_buf + entry->r_offset, &value, 4);
		else if (kind == RELOCATION_64 && room >= 8)
			memcpy((char *)data->d_buf + entry->r_offset, &value, 8);
	}
}

static bool is_debug_section(struct elf_file *file, Elf_Scn *section)
{
	GElf_Shdr header;
	const char *name;

	if (!gelf_getshdr(section, &header) || header.sh_type != SHT_PROGBITS ||
	    header.sh_flags & SHF_ALLOC)
		return false;
	name = elf_file_section_name(file, &header);
	return str_starts(name, ".debug_") || str_starts(name, ".zdebug_");
}

struct error *elf_prepare_dwarf(struct elf_file *file)
{
	_free_ uint64_t *values = NULL;
	struct symbol_table table;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		TRY(elf_file_inflate(file, section));
	if (file->header.e_type != ET_REL || !symbol_table_find(file, SHT_SYMTAB, &table))
		return NULL;
	values = symbol_values(file, &table);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		struct rela_section rela;
		Elf_Scn *target =
			read_rela(section, &rela) ? elf_getscn(file->elf, rela.applies_to) : NULL;
		Elf_Data *data = is_debug_section(file, target) ? elf_getdata(target, NULL) : NULL;

		if (data && data->d_buf)
			apply(file->arch, &rela, values, table.count, data);
	}
	return NULL;
}
