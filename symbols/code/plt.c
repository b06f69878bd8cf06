#include "symbols/code/plt.h"

#include "symbols/code/insn.h"
#include "symbols/elf/image_private.h"

struct imports {
	struct map names; /* by the address of their GOT slot */
	bool read;
};

static void forget_imports(void *imports)
{
	map_free(&((struct imports *)imports)->names);
}

static void read_relocations(struct image *image, struct map *names, Elf_Scn *section,
			     const GElf_Shdr *header)
{
	Elf *elf = image->file->elf;
	Elf_Scn *table = elf_getscn(elf, header->sh_link);
	Elf_Data *data = elf_getdata(section, NULL), *symbols = elf_getdata(table, NULL);
	GElf_Shdr table_header;
	GElf_Rela relocation;
	GElf_Sym symbol;

	if (!data || !symbols || !gelf_getshdr(table, &table_header))
		return;
	for (int i = 0; gelf_getrela(data, i, &relocation); i++)
		if (GELF_R_SYM(relocation.r_info) &&
		    gelf_getsym(symbols, GELF_R_SYM(relocation.r_info), &symbol))
			*map_slot(names, &relocation.r_offset, sizeof(uint64_t)) =
				elf_strptr(elf, table_header.sh_link, symbol.st_name);
}

static const char *import_in_slot(struct image *image, struct site slot)
{
	struct imports *imports = image_state(image, sizeof(*imports), forget_imports);
	uint64_t address = site_link(slot).value;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL;
	     !imports->read && (section = elf_nextscn(image->file->elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA &&
		    header.sh_flags & SHF_ALLOC)
			read_relocations(image, &imports->names, section, &header);
	imports->read = true;
	return map_get(&imports->names, &address, sizeof(address));
}

const char *plt_import_at(struct image *image, struct site site)
{
	struct link_address address;
	struct insn insn;

	if (str_starts(site.section->name, ".got"))
		return import_in_slot(image, site);
	if (!str_starts(site.section->name, ".plt") || !insn_read(image, site, &insn))
		return NULL;
	if (insn_stub_address(image, site, &address))
		return image_site_at(image, address, &site) ? import_in_slot(image, site) : NULL;
	if (insn.effect == EFFECT_NONE && !insn_read(image, insn_end(&insn), &insn))
		return NULL;
	return insn.indirect && insn.target.section ? import_in_slot(image, insn.target) : NULL;
}
