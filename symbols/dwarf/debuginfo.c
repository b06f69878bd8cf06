#include "symbols/dwarf/debuginfo.h"

#include <dwarf.h>

#include "symbols/code/insn.h"
#include "symbols/dwarf/debuginfo_private.h"
#include "symbols/dwarf/line_table.h"
#include "symbols/elf/image_private.h"

static void debuginfo_free(void *state)
{
	struct debuginfo *info = state;

	map_free_arrays(&info->functions);
	map_free_arrays(&info->file_tables);
	map_for_each(entry, &info->line_tables)
		line_table_free(entry->value);
	map_free(&info->line_tables);
	map_free_values(&info->dead_extents);
	split_units_free(&info->split);
	map_free(&info->paths);
	map_free(&info->tidy_paths);
	array_free(&info->units);
	map_free_arrays(&info->inlined.copies);
}

struct debuginfo *image_debuginfo(struct image *image)
{
	struct debuginfo *info =
		image_dwarf(image) ? image_state(image, sizeof(*info), debuginfo_free) : NULL;

	if (info && !info->image) {
		info->image = image;
		info->dwarf = image->dwarf;
		info->file = image_dwarf_file(image);
		info->lines = section_bytes(info->file, ".debug_line");
		info->line_strings = section_bytes(info->file, ".debug_line_str");
	}
	return info;
}

Dwarf *debuginfo_dwarf(struct debuginfo *info)
{
	return info->dwarf;
}

struct image *debuginfo_image(struct debuginfo *info)
{
	return info->image;
}

struct elf_file *debuginfo_file(struct debuginfo *info)
{
	return info->file;
}

struct inlined_index *debuginfo_inlined_index(struct debuginfo *info)
{
	return &info->inlined;
}

static bool can_have_code(Dwarf_Die *unit)
{
	return unit->addr &&
	       (dwarf_tag(unit) == DW_TAG_compile_unit || dwarf_tag(unit) == DW_TAG_skeleton_unit);
}

void debuginfo_add_unit(struct debuginfo *info, Dwarf_Die unit, struct die_list *units)
{
	if (can_have_code(&unit))
		debuginfo_follow_skeleton(info, array_push(units, unit));
}

void debuginfo_units(struct debuginfo *info, struct die_list *units)
{
	Dwarf_CU *cu = NULL;
	Dwarf_Die unit;

	while (!dwarf_get_units(info->dwarf, cu, &cu, NULL, NULL, &unit, NULL))
		debuginfo_add_unit(info, unit, units);
}

static void add_spans(struct debuginfo *info, struct span_list *spans, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		if (start < end && debuginfo_code_starts_at(info, start))
			array_push(spans, (struct span){ start, end, *die });
}

static bool find_span(const struct span_list *spans, struct site site, Dwarf_Die *die)
{
	uint64_t address = site_link(site).value;
	size_t before = array_partition_point(span, spans, span->start <= address);

	if (!before || address >= spans->items[before - 1].end)
		return false;
	*die = spans->items[before - 1].die;
	return true;
}

static void read_unit_spans(struct debuginfo *info)
{
	Dwarf_CU *cu = NULL;
	Dwarf_Die unit;

	info->units_read = true;
	while (!dwarf_get_units(info->dwarf, cu, &cu, NULL, NULL, &unit, NULL))
		if (can_have_code(&unit))
			add_spans(info, &info->units, &unit);
	array_sort_by(&info->units, start);
}

/*
 * The table of ranges is quick, but clang writes none, it can leave units out, and in a program the
 * ranges of discarded code can cover live code.
 */
bool debuginfo_unit_at(struct debuginfo *info, struct site site, Dwarf_Die *unit)
{
	site = site_past_padding(info->image, site);
	if (image_kind(info->image) == IMAGE_PROGRAM ||
	    !dwarf_addrdie(info->dwarf, site_link(site).value, unit)) {
		if (!info->units_read)
			read_unit_spans(info);
		if (!find_span(&info->units, site, unit))
			return false;
	}
	debuginfo_follow_skeleton(info, unit);
	return true;
}

bool language_is_c(uint64_t language)
{
	return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
	       language == DW_LANG_C11;
}

int unit_nesting(Dwarf_Die *unit)
{
	return language_is_c(dwarf_srclang(unit)) ? 1 : DIE_DEPTH_LIMIT;
}

static void add_function_spans(struct debuginfo *info, struct span_list *spans, Dwarf_Die *parent,
			       int levels)
{
	die_for_each_child(child, parent) {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_subprogram && !debuginfo_is_discarded(info, &child))
			add_spans(info, spans, &child);
		if (levels > 1 && tag != DW_TAG_inlined_subroutine &&
		    tag != DW_TAG_enumeration_type)
			add_function_spans(info, spans, &child, levels - 1);
	}
}

static bool function_at(struct debuginfo *info, struct site site, Dwarf_Die *function)
{
	struct span_list **spans;
	Dwarf_Die unit;

	if (!debuginfo_unit_at(info, site, &unit))
		return false;
	spans = (struct span_list **)map_slot(&info->functions, &unit.cu, sizeof(Dwarf_CU *));
	if (!*spans) {
		*spans = xcalloc(1, sizeof(**spans));
		add_function_spans(info, *spans, &unit, unit_nesting(&unit));
		array_sort_by(*spans, start);
	}
	return find_span(*spans, site_past_padding(info->image, site), function);
}

bool image_function_die(struct image *image, struct site site, Dwarf_Die *function)
{
	return image_debuginfo(image) && function_at(image_debuginfo(image), site, function);
}

bool die_has_code(Dwarf_Die *die)
{
	return dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges);
}

static bool inner_scope(Dwarf_Die *scope, uint64_t pc, int levels)
{
	die_for_each_child(child, scope) {
		int tag = dwarf_tag(&child);
		Dwarf_Die inner = child;

		if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block)
			continue;
		/* A block without addresses of its own can hold some that have. */
		if (dwarf_haspc(&child, pc) > 0 ||
		    (levels && !die_has_code(&child) && inner_scope(&inner, pc, levels - 1))) {
			*scope = inner;
			return true;
		}
	}
	return false;
}

void die_scopes_at(const Dwarf_Die *outermost, struct site site, struct die_list *scopes)
{
	Dwarf_Die scope = *outermost;
	int depth = 0;

	do
		array_push(scopes, scope);
	while (++depth < DIE_DEPTH_LIMIT &&
	       inner_scope(&scope, site_link(site).value, DIE_DEPTH_LIMIT));
}

void debuginfo_scopes_at(struct debuginfo *info, struct site site, struct die_list *scopes)
{
	Dwarf_Die function;

	if (function_at(info, site, &function))
		die_scopes_at(&function, site, scopes);
}

uint64_t die_number(Dwarf_Die *die, unsigned int attribute, uint64_t otherwise)
{
	Dwarf_Attribute value;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), &number) ? otherwise
										      : number;
}

bool die_follow(Dwarf_Die *die, unsigned int attribute, Dwarf_Die *target)
{
	Dwarf_Attribute value;

	return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &value), target);
}

Dwarf_Die die_origin(Dwarf_Die *die)
{
	Dwarf_Die origin = *die, next;
	Dwarf_Attribute value;

	for (int depth = 0; depth < 16; depth++) {
		if (!dwarf_formref_die(dwarf_attr(&origin, DW_AT_abstract_origin, &value), &next))
			break;
		origin = next;
	}
	return origin;
}

bool die_is_function(Dwarf_Die *die)
{
	return dwarf_tag(die) == DW_TAG_subprogram || dwarf_tag(die) == DW_TAG_inlined_subroutine;
}

bool die_call_entry(struct image *image, Dwarf_Die *die, struct link_address *entry)
{
	struct site site;

	if (!die_entry(die, entry))
		return false;
	if (dwarf_tag(die) == DW_TAG_subprogram && image_site_at(image, *entry, &site))
		*entry = site_link(site_before_padding(image, site));
	return true;
}

bool die_entry(Dwarf_Die *die, struct link_address *entry)
{
	Dwarf_Addr base, start = 0, end;
	Dwarf_Attribute value;
	Dwarf_Word distance;

	if (dwarf_lowpc(die, &start) && dwarf_ranges(die, 0, &base, &start, &end) <= 0)
		start = 0;
	entry->value = start;
	if (dwarf_attr(die, DW_AT_entry_pc, &value) && dwarf_formaddr(&value, &entry->value) &&
	    !dwarf_formudata(&value, &distance))
		entry->value = start + distance;
	return entry->value;
}
