/*
 * A linker leaves the DWARF of what it discarded in place, and gives it a tombstone for an address:
 * 0, 1, -1 or -2, or with gold the offset in the lost section. Offsets are then added to that, so
 * that dead code can seem to lie in the middle of live code.
 */
#include <sys/param.h>

#include "symbols/code/insn.h"
#include "symbols/dwarf/debuginfo_private.h"

/* A kernel's code lies far above any offset. Of a program's, only the symbols can tell. */
static const struct symbol *program_symbol_at(struct debuginfo *info, struct site site)
{
	return image_kind(info->image) == IMAGE_PROGRAM ? image_symbol_at(info->image, site) : NULL;
}

bool debuginfo_code_starts_at(struct debuginfo *info, uint64_t address)
{
	const struct symbol *symbol;
	struct site site;

	if (!address || !image_site_at(info->image, (struct link_address){ address }, &site) ||
	    !site.section->executable)
		return false;
	symbol = program_symbol_at(info, site);
	return !symbol || site_equal(symbol->site, site_before_padding(info->image, site));
}

/* The size of the largest section that the unit lost. */
static uint64_t dead_extent(struct debuginfo *info, Dwarf_Die *die)
{
	uint64_t **extent =
		(uint64_t **)map_slot(&info->dead_extents, &die->cu, sizeof(Dwarf_CU *));
	Dwarf_Addr base, start, end;
	Dwarf_Die unit;

	if (*extent)
		return **extent;
	*extent = xcalloc(1, sizeof(**extent));
	for (ptrdiff_t at = 0; dwarf_diecu(die, &unit, NULL, NULL) &&
			       (at = dwarf_ranges(&unit, at, &base, &start, &end)) > 0;)
		if (!start)
			**extent = MAX(**extent, end);
	return **extent;
}

bool debuginfo_is_discarded(struct debuginfo *info, Dwarf_Die *function)
{
	Dwarf_Addr base, start, end;
	const struct symbol *symbol;
	struct site site;

	if (dwarf_ranges(function, 0, &base, &start, &end) <= 0)
		return die_has_code(function);
	if (!debuginfo_code_starts_at(info, start))
		return true;
	if (image_kind(info->image) != IMAGE_PROGRAM || start >= dead_extent(info, function))
		return false;
	/* An offset in the lost section can be a live function's address by chance. */
	symbol = image_site_at(info->image, (struct link_address){ start }, &site)
			 ? program_symbol_at(info, site)
			 : NULL;
	return !symbol || symbol->size != end - start;
}

bool debuginfo_data_is_discarded(struct debuginfo *info, struct link_address address)
{
	static const char *const linker_made[] = { ".interp", ".note",	  ".hash", ".gnu.hash",
						   ".dyn",    ".gnu.ver", ".rel",  ".eh_frame" };
	const struct symbol *symbol;
	struct site site;

	/* A kernel's per-CPU variables may start at 0. */
	if (image_kind(info->image) != IMAGE_PROGRAM)
		return !image_site_at(info->image, address, &site);
	if (!address.value || !image_site_at(info->image, address, &site))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(linker_made); i++)
		if (str_starts(site.section->name, linker_made[i]))
			return true;
	symbol = image_symbol_at(info->image, site);
	return symbol && (symbol_is_code(symbol) || !site_equal(symbol->site, site));
}
