/* From a data symbol to the DIE that says what type it has. */
#include <dwarf.h>
#include <string.h>

#include "symbols/dwarf/skim.h"
#include "symbols/dwarf/type.h"

bool die_static_address(Dwarf_Die *die, struct link_address *address)
{
	Dwarf_Attribute location, indexed;
	Dwarf_Op *ops;
	Dwarf_Block block;
	size_t count;

	if (!dwarf_attr(die, DW_AT_location, &location))
		return false;
	/* Go writes a plain block, which libdw does not take for an expression from DWARF 4 on. */
	if (dwarf_whatform(&location) == DW_FORM_block1 && !dwarf_formblock(&location, &block) &&
	    block.length == 1 + sizeof(address->value) && block.data[0] == DW_OP_addr) {
		memcpy(&address->value, block.data + 1, sizeof(address->value));
		return true;
	}
	if (dwarf_getlocation(&location, &ops, &count) || count != 1)
		return false;
	address->value = ops->number;
	if (ops->atom == DW_OP_addrx || ops->atom == DW_OP_GNU_addr_index)
		return !dwarf_getlocation_attr(&location, ops, &indexed) &&
		       !dwarf_formaddr(&indexed, &address->value);
	return ops->atom == DW_OP_addr;
}

/* clang gives an empty struct, such as a lock's class key, the address of the next variable. */
static bool is_variable_of(Dwarf_Die *die, const struct symbol *symbol)
{
	struct link_address at;

	return dwarf_tag(die) == DW_TAG_variable && die_static_address(die, &at) &&
	       at.value == site_link(symbol->site).value &&
	       (str_equal(dwarf_diename(die), symbol->name) || type_size(type_of_die(die)));
}

static bool find_variable(Dwarf_Die *parent, const struct symbol *symbol, int levels,
			  Dwarf_Die *found)
{
	die_for_each_child(child, parent) {
		int tag = dwarf_tag(&child);

		if (is_variable_of(&child, symbol)) {
			*found = child;
			return true;
		}
		if (levels &&
		    (tag == DW_TAG_namespace || tag == DW_TAG_subprogram ||
		     tag == DW_TAG_lexical_block) &&
		    find_variable(&child, symbol, levels - 1, found))
			return true;
	}
	return false;
}

bool debuginfo_variable_of(struct debuginfo *info, const struct symbol *symbol, Dwarf_Die *die)
{
	_array_ struct die_list units = {};

	/* A mangled name, and that of a static inside a function, is not the one in the DIE. */
	if (!strchr(symbol->name, '.') && !str_starts(symbol->name, "_Z") &&
	    !str_starts(symbol->name, "_R")) {
		skim_for_variable(info, symbol->name, &units);
	} else if (image_kind(debuginfo_image(info)) == IMAGE_PROGRAM) {
		debuginfo_units(info, &units);
	} else if (symbol->unit) {
		debuginfo_units(info, &units);
		/* The symbol table says which file a static variable is from. */
		array_keep_if(unit, &units,
			      str_equal(path_base(dwarf_diename(unit) ?: ""), symbol->unit));
	}
	return array_any(unit, &units, find_variable(unit, symbol, DIE_DEPTH_LIMIT, die));
}
