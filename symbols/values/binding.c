#include "symbols/values/binding.h"

#include <dwarf.h>
#include <string.h>

#include "symbols/code/function.h"
#include "symbols/elf/image_private.h"
#include "symbols/values/expression.h"

static bool has_storage(Dwarf_Die *die)
{
	return dwarf_hasattr_integrate(die, DW_AT_location) ||
	       dwarf_hasattr_integrate(die, DW_AT_const_value);
}

static bool defines(Dwarf_Die *die, Dwarf_Die *declaration)
{
	Dwarf_Die origin = die_origin(die), declared;

	return origin.addr == declaration->addr ||
	       (die_follow(&origin, DW_AT_specification, &declared) &&
		declared.addr == declaration->addr);
}

static bool find_definition(Dwarf_Die *scope, Dwarf_Die *declaration, bool in_functions, int depth,
			    Dwarf_Die *definition)
{
	die_for_each_child(child, scope) {
		int tag = dwarf_tag(&child);
		struct link_address unused;

		/* A copy of a local that is not static belongs to some other copy of its function.
		 */
		if (tag == DW_TAG_variable && defines(&child, declaration) &&
		    (in_functions ? die_static_address(&child, &unused) : has_storage(&child))) {
			*definition = child;
			return true;
		}
		if ((tag == DW_TAG_namespace ||
		     (in_functions && (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block))) &&
		    depth < DIE_DEPTH_LIMIT &&
		    find_definition(&child, declaration, in_functions, depth + 1, definition))
			return true;
	}
	return false;
}

/* gcc's LTO has the locations in units of its own, which refer to those of the source files. */
static bool is_made_by_lto(Dwarf_Die *unit)
{
	return str_equal(dwarf_diename(unit), "<artificial>");
}

bool binding_definition(const struct place *place, Dwarf_Die *declaration, bool global,
			Dwarf_Die *definition)
{
	Dwarf_Die scope = place->scope, origin = die_origin(declaration), unit, own;
	_array_ struct die_list units = {};

	*definition = *declaration;
	if (has_storage(declaration))
		return true;
	die_follow(&origin, DW_AT_specification, &origin);
	if (!scope.addr || !dwarf_diecu(&scope, &own, NULL, NULL) ||
	    !dwarf_diecu(&origin, &unit, NULL, NULL))
		return false;
	if (global && find_definition(&unit, &origin, false, 0, definition))
		return true;
	if ((global ? own.addr != unit.addr : is_made_by_lto(&own)) &&
	    find_definition(&own, &origin, !global, 0, definition))
		return true;
	if (global && is_made_by_lto(&own))
		debuginfo_units(image_debuginfo(place->image), &units);
	return array_any(other, &units,
			 is_made_by_lto(other) && other->addr != own.addr &&
				 find_definition(other, &origin, false, 0, definition));
}

struct variable binding_variable(const struct place *place, Dwarf_Die *declaration)
{
	struct variable variable;
	Dwarf_Die definition;

	binding_definition(place, declaration, true, &definition);
	variable = variable_from_die(&definition);
	variable.global = true;
	return variable;
}

/* The linker makes a hidden symbol local, and so does LTO: only the DWARF tells it from a static.
 */
static const struct symbol *external_symbol(struct image *image, const char *name)
{
	struct debuginfo *info = image_debuginfo(image);
	_array_ struct symbol_list symbols = {};
	Dwarf_Die die;

	image_symbols_named(image, name, &symbols);
	array_for_each(symbol, &symbols)
		if ((*symbol)->global && !symbol_is_code(*symbol))
			return *symbol;
	array_for_each(symbol, &symbols)
		if (info && !symbol_is_code(*symbol) &&
		    debuginfo_variable_of(info, *symbol, &die) &&
		    dwarf_hasattr_integrate(&die, DW_AT_external))
			return *symbol;
	return NULL;
}

bool binding_find_global(struct image *image, const char *symbol, Dwarf_Die *die)
{
	const struct symbol *found = external_symbol(image, symbol);

	return found && image_debuginfo(image) &&
	       debuginfo_variable_of(image_debuginfo(image), found, die) && dwarf_diename(die);
}

static bool dynamic_symbols(struct image *image, struct symbol_table *table)
{
	return image_kind(image) == IMAGE_PROGRAM &&
	       symbol_table_find(image_file(image), SHT_DYNSYM, table);
}

/* The slot that the loader fills with the address of @symbol, or of an alias. */
static bool find_slot(struct image *image, const struct symbol_table *table,
		      const Elf64_Sym *symbol, struct site *slot)
{
	Elf_Scn *section = elf_file_section(image_file(image), ".rela.dyn");
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Rela relocation;

	for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
		size_t index = GELF_R_SYM(relocation.r_info);
		const Elf64_Sym *other = index < table->count ? &table->entries[index] : NULL;

		if (image_arch(image)->relocation_kind(GELF_R_TYPE(relocation.r_info)) ==
			    RELOCATION_GOT &&
		    other &&
		    (other == symbol || (symbol->st_shndx && other->st_shndx == symbol->st_shndx &&
					 other->st_value == symbol->st_value && other->st_size)))
			return image_site_at(image, (struct link_address){ relocation.r_offset },
					     slot);
	}
	return false;
}

const char *binding_of_external(const struct place *place, Dwarf_Die *declaration,
				struct location *location)
{
	Dwarf_Attribute value;
	const char *name =
		dwarf_formstring(dwarf_attr_integrate(declaration, DW_AT_linkage_name, &value))
			?: dwarf_diename(declaration);
	struct symbol_table table;
	const struct symbol *symbol;

	*location = (struct location){ .base = BASE_STATIC, .in_memory = true };
	if (!name)
		return WHY_OPTIMISED_OUT;
	if (!dynamic_symbols(place->image, &table))
		table.count = 0;
	for (size_t i = 1; i < table.count; i++) {
		const Elf64_Sym *entry = &table.entries[i];

		if (!str_equal(elf_data_string(table.names, entry->st_name), name))
			continue;
		if (ELF64_ST_TYPE(entry->st_info) == STT_TLS)
			return WHY_THREAD_LOCAL;
		if (entry->st_shndx &&
		    image_site_at(place->image, (struct link_address){ entry->st_value },
				  &location->site))
			return binding_follow_loader(place, location);
		location->load_count = 1;
		return find_slot(place->image, &table, entry, &location->site)
			       ? NULL
			       : "is defined in another file";
	}
	symbol = external_symbol(place->image, name);
	if (!symbol)
		return "is defined in another file, or optimised out";
	location->site = symbol->site;
	return str_equal(symbol->site.section->name, ".tbss") ||
			       str_equal(symbol->site.section->name, ".tdata")
		       ? WHY_THREAD_LOCAL
		       : NULL;
}

/* A program comes first in the loader's search, and a -Bsymbolic library does not search. */
static bool binds_to_itself(struct elf_file *file)
{
	Elf_Scn *section = elf_file_section(file, ".dynamic");
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Dyn entry;

	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
		if (entry.d_tag == DT_DEBUG || entry.d_tag == DT_SYMBOLIC ||
		    (entry.d_tag == DT_FLAGS && entry.d_un.d_val & DF_SYMBOLIC) ||
		    (entry.d_tag == DT_FLAGS_1 && entry.d_un.d_val & DF_1_PIE))
			return true;
	return file->header.e_type == ET_EXEC;
}

/* As it does through a hidden alias. */
static bool function_uses_directly(const struct place *place, const Elf64_Sym *symbol)
{
	const struct function *function;

	if (error_ignore(function_decode(place->image, place->symbol, &function)))
		return false;
	return array_any(insn, &function->insns,
			 insn->target.section && site_link(insn->target).value - symbol->st_value <
							 symbol->st_size);
}

const char *binding_follow_loader(const struct place *place, struct location *location)
{
	uint64_t address = site_link(location->site).value;
	const char *section = location->site.section->name;
	struct symbol_table table;

	if (!dynamic_symbols(place->image, &table) || binds_to_itself(image_file(place->image)) ||
	    location->load_count == LOCATION_MAX_LOADS)
		return NULL;
	for (size_t i = 1; i < table.count; i++) {
		const Elf64_Sym *entry = &table.entries[i];

		if (!entry->st_shndx || ELF64_ST_TYPE(entry->st_info) != STT_OBJECT ||
		    address - entry->st_value >= entry->st_size)
			continue;
		if (find_slot(place->image, &table, entry, &location->site)) {
			location_move_base(location, address - entry->st_value);
			memmove(location->loads + 1, location->loads,
				location->load_count++ * sizeof(*location->loads));
			location->loads[0] = 0;
			return NULL;
		}
		if (ELF64_ST_VISIBILITY(entry->st_other) == STV_PROTECTED ||
		    str_starts(section, ".rodata") || str_starts(section, ".data.rel.ro") ||
		    function_uses_directly(place, entry))
			return NULL;
		return "is exported but not used by this library, so a program may hold the live copy";
	}
	return NULL;
}
