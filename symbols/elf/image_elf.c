/* Reads an image's sections and symbols from its ELF files. */
#include <string.h>
#include <sys/param.h>

#include "symbols/elf/image_private.h"
#include "symbols/elf/pclntab.h"

/* A module's sections all start at 0. They are laid out from here on, with gaps between them. */
#define MODULE_LINK_START 0x10000
#define MODULE_LINK_GAP 64

static bool is_loaded(const GElf_Shdr *header)
{
	/* Thread-local sections are templates, and overlap their neighbours. */
	return header->sh_flags & SHF_ALLOC && !(header->sh_flags & SHF_TLS) && header->sh_size;
}

/* Whether a section is in a module's debug file just as it is in the module. */
static bool takes_part_in_layout(const GElf_Shdr *header, const char *name)
{
	return is_loaded(header) && !str_starts(name, ".note") && !str_starts(name, ".BTF");
}

uint64_t *elf_link_starts(struct elf_file *file)
{
	uint64_t *starts = xcalloc(file->section_count, sizeof(*starts));
	uint64_t next = MODULE_LINK_START;

	for (size_t i = 1; i < file->section_count; i++) {
		GElf_Shdr header;

		if (!gelf_getshdr(elf_getscn(file->elf, i), &header))
			continue;
		if (file->header.e_type != ET_REL) {
			starts[i] = header.sh_addr;
		} else if (takes_part_in_layout(&header, elf_file_section_name(file, &header))) {
			starts[i] = next;
			next += roundup(MIN(header.sh_size, UINT32_MAX), MODULE_LINK_GAP) +
				MODULE_LINK_GAP;
		}
	}
	return starts;
}

static void load_sections(struct image *image)
{
	struct elf_file *file = image->file;
	_free_ uint64_t *starts = elf_link_starts(file);

	for (size_t i = 1; i < file->section_count; i++) {
		GElf_Shdr header;

		if (!gelf_getshdr(elf_getscn(file->elf, i), &header) || !is_loaded(&header) ||
		    (file->header.e_type == ET_REL && !starts[i]))
			continue;
		array_push(&image->sections,
			   (struct section){
				   .name = elf_file_section_name(file, &header),
				   .link_start = starts[i],
				   .size = header.sh_size,
				   .index = i,
				   .executable = header.sh_flags & SHF_EXECINSTR,
				   .bytes = header.sh_type == SHT_NOBITS
						    ? NULL
						    : file->bytes + header.sh_offset,
			   });
	}
	image_order_sections(image);
	image->section_of_index = xcalloc(file->section_count, sizeof(uint32_t));
	for (size_t i = 0; i < image->sections.count; i++)
		image->section_of_index[image->sections.items[i].index] = i + 1;
}

bool symbol_table_find(struct elf_file *file, uint32_t type, struct symbol_table *table)
{
	const Elf_Data *wide = NULL;

	*table = (struct symbol_table){};
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		const Elf_Data *data;
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header) || header.sh_flags & SHF_COMPRESSED ||
		    (header.sh_type != type && header.sh_type != SHT_SYMTAB_SHNDX))
			continue;
		data = elf_getdata(section, NULL);
		if (!data || !data->d_buf)
			continue;
		if (header.sh_type == SHT_SYMTAB_SHNDX) {
			wide = data;
		} else if (!table->entries) {
			table->entries = data->d_buf;
			table->count = data->d_size / sizeof(Elf64_Sym);
			table->names = elf_getdata(elf_getscn(file->elf, header.sh_link), NULL);
		}
	}
	if (wide && type == SHT_SYMTAB && wide->d_size / sizeof(uint32_t) >= table->count)
		table->wide_indexes = wide->d_buf;
	return table->count > 1;
}

size_t symbol_table_section(const struct symbol_table *table, size_t entry)
{
	size_t index = table->entries[entry].st_shndx;

	if (index == SHN_XINDEX)
		return table->wide_indexes ? table->wide_indexes[entry] : 0;
	return index < SHN_LORESERVE ? index : 0;
}

static int kind_of(const Elf64_Sym *entry)
{
	switch (ELF64_ST_TYPE(entry->st_info)) {
	case STT_FUNC:
		return SYMBOL_FUNCTION;
	case STT_GNU_IFUNC:
		return SYMBOL_IFUNC;
	case STT_OBJECT:
		return SYMBOL_OBJECT;
	case STT_NOTYPE:
		return SYMBOL_LABEL;
	default:
		return -1;
	}
}

/* @starts is NULL for the image's own file. Another's sections may be numbered otherwise. */
static bool site_of_entry(const struct image *image, const struct elf_file *file,
			  const uint64_t *starts, size_t index, uint64_t value, struct site *site)
{
	bool relative = file->header.e_type == ET_REL;

	if (!index || index >= file->section_count)
		return false;
	if (starts)
		return image_site_at(
			image, (struct link_address){ value + (relative ? starts[index] : 0) },
			site);
	site->section = image_section_by_index(image, index);
	if (!site->section)
		return false;
	site->offset = relative ? value : value - site->section->link_start;
	return site->offset <= site->section->size;
}

/* It calls nothing in libelf, so it can run beside code that does. */
static void add_symbols(struct image *image, const struct elf_file *file, const uint64_t *starts,
			struct symbol_table table)
{
	const char *unit = NULL;

	image->symbols.capacity = image->symbols.count + table.count;
	image->symbols.items =
		xrealloc(image->symbols.items, image->symbols.capacity, sizeof(struct symbol));
	for (size_t i = 1; i < table.count; i++) {
		const Elf64_Sym *entry = &table.entries[i];
		struct symbol symbol = { .name = elf_data_string(table.names, entry->st_name) };
		int kind = kind_of(entry);

		if (ELF64_ST_TYPE(entry->st_info) == STT_FILE)
			unit = symbol.name && *symbol.name ? path_base(symbol.name) : NULL;
		if (kind < 0 || !symbol.name || !*symbol.name || name_is_padding(symbol.name) ||
		    (kind == SYMBOL_LABEL &&
		     (symbol.name[0] == '.' || name_maps_code(symbol.name))) ||
		    !site_of_entry(image, file, starts, symbol_table_section(&table, i),
				   entry->st_value, &symbol.site))
			continue;
		symbol.kind = kind;
		symbol.global = ELF64_ST_BIND(entry->st_info) != STB_LOCAL;
		symbol.unit = symbol.global ? NULL : unit;
		symbol.size = MIN(MIN(entry->st_size, UINT32_MAX),
				  symbol.site.section->size - symbol.site.offset);
		image->symbols.items[image->symbols.count++] = symbol;
	}
}

static bool load_symbols(struct image *image, struct elf_file *file, uint32_t type)
{
	_free_ uint64_t *starts = NULL;
	struct symbol_table table;

	if (!file || !symbol_table_find(file, type, &table))
		return false;
	starts = file == image->file ? NULL : elf_link_starts(file);
	add_symbols(image, file, starts, table);
	return true;
}

static void *load_own_symbols(void *argument)
{
	struct image *image = argument;

	add_symbols(image, image->file, NULL, image->own_table);
	image_order_symbols(image);
	name_index_build(&image->names, image->symbols.items, image->symbols.count,
			 sizeof(struct symbol));
	return NULL;
}

/* vmlinux's symbols take as long as a search of its DWARF, so the two are done side by side. */
static bool start_loading_symbols(struct image *image)
{
	image->loading = image->kind == IMAGE_VMLINUX &&
			 symbol_table_find(image->file, SHT_SYMTAB, &image->own_table) &&
			 !pthread_create(&image->loader, NULL, load_own_symbols, image);
	return image->loading;
}

const struct symbol_array *image_symbol_array(const struct image *image)
{
	if (image->loading) {
		pthread_join(image->loader, NULL);
		((struct image *)image)->loading = false;
	}
	return &image->symbols;
}

/* A stripped program may keep its static functions' names in a small packed ELF file. */
static struct elf_file *open_mini_debug_info(struct image *image)
{
	const Elf_Data *data = elf_file_data(image->file, ".gnu_debugdata");

	if (data)
		error_ignore(elf_file_from_memory(".gnu_debugdata", data->d_buf, data->d_size,
						  &image->mini_file));
	return image->mini_file;
}

/* The value of a module's "key=value" entry, up to its first space. */
static char *module_info(struct elf_file *file, const char *key)
{
	const Elf_Data *info = elf_file_data(file, ".modinfo");
	const char *entry;

	for (size_t at = 0; (entry = elf_data_string(info, at)); at += strlen(entry) + 1) {
		const char *value = str_after(entry, key);

		if (value && *value)
			return xstrndup(value, strcspn(value, " "));
	}
	return NULL;
}

char *module_canonical_name(const char *name)
{
	char *canonical = xstrdup(name);

	for (char *dash = canonical; dash && (dash = strchr(dash, '-'));)
		*dash = '_';
	return canonical;
}

static void identify(struct image *image)
{
	struct elf_file *file = image->file;
	const char *base = path_base(file->path);

	if (file->header.e_type == ET_REL) {
		_free_ char *name =
			module_info(file, "name=") ?: xstrndup(base, strcspn(base, "."));

		image->kind = IMAGE_MODULE;
		image->name = module_canonical_name(name);
		image->release = module_info(file, "vermagic=");
	} else if (image_section_named(image, ".init.text") &&
		   image_section_named(image, ".init.data")) {
		image->kind = IMAGE_VMLINUX;
		image->name = xstrdup("vmlinux");
	} else {
		image->kind = IMAGE_PROGRAM;
		image->name = xstrdup(base);
	}
	image->build_id = xstrdup(file->build_id);
}

struct error *image_load_elf(struct image *image)
{
	int type = image->file->header.e_type;

	if (type != ET_REL && type != ET_EXEC && type != ET_DYN)
		return error_failed("cannot use %s: it is no kernel, module, program or library",
				    image->file->path);
	load_sections(image);
	identify(image);
	if (start_loading_symbols(image))
		return NULL;
	if (!load_symbols(image, image->file, SHT_SYMTAB) &&
	    !load_symbols(image, image_dwarf_file(image), SHT_SYMTAB)) {
		load_symbols(image, image->file, SHT_DYNSYM);
		load_symbols(image, open_mini_debug_info(image), SHT_SYMTAB);
		pclntab_symbols(image, &image->symbols);
	}
	image_order_symbols(image);
	return NULL;
}
