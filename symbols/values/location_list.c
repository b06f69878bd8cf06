/*
 * Statements that left no instruction share an address with the next, and a variable can differ
 * between them. gcc numbers them: those are the views of that address.
 */
#include "symbols/values/location_list.h"

#include "symbols/code/function.h"
#include "symbols/elf/cursor.h"

#define HEADER_SIZE_32 12
#define HEADER_SIZE_64 20
#define LAST_VIEW UINT64_MAX

struct position {
	uint64_t address, view;
};

static bool is_before(struct position a, struct position b)
{
	return a.address < b.address || (a.address == b.address && a.view < b.view);
}

bool location_is_list(Dwarf_Attribute *location)
{
	unsigned int form = dwarf_whatform(location);

	return form == DW_FORM_sec_offset || form == DW_FORM_loclistx || form == DW_FORM_data4 ||
	       form == DW_FORM_data8;
}

/* The section of the unit's own file, which for split DWARF is not the image's. */
static struct bytes lists_of(Dwarf_CU *cu, Dwarf_Half version)
{
	const char *wanted = version >= 5 ? "debug_loclists" : "debug_loc";
	Elf *elf = dwarf_getelf(dwarf_cu_getdwarf(cu));
	size_t names;

	if (!elf || elf_getshdrstrndx(elf, &names))
		return (struct bytes){};
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(elf, names, header.sh_name)
					   : NULL;
		const char *rest = name ? str_after(name + strspn(name, ".z"), wanted) : NULL;
		Elf_Data *data = rest && (!*rest || str_equal(rest, ".dwo"))
					 ? elf_getdata(section, NULL)
					 : NULL;

		if (data && data->d_buf)
			return (struct bytes){ data->d_buf, data->d_size };
	}
	return (struct bytes){};
}

/* A pair of views for each entry of the list. The cursor has failed if there are none. */
static struct cursor views_of(Dwarf_Die *variable, Dwarf_Attribute *list)
{
	Dwarf_Attribute views;
	uint8_t offset_size;
	Dwarf_Half version;
	Dwarf_Die unit;
	uint64_t offset = 0;

	if (!dwarf_attr_integrate(variable, DW_AT_GNU_locviews, &views) ||
	    views.form != DW_FORM_sec_offset ||
	    !dwarf_cu_die(views.cu, &unit, &version, NULL, NULL, &offset_size, NULL, NULL))
		return (struct cursor){ .failed = true };
	/* libdw would check it against the wrong section of a .dwo file. */
	memcpy(&offset, views.valp, MIN(offset_size, sizeof(offset)));
	/* There gcc counts from the end of the header, as the index of lists does. */
	if (list->form == DW_FORM_loclistx)
		offset += offset_size == 4 ? HEADER_SIZE_32 : HEADER_SIZE_64;
	return cursor_at(lists_of(views.cu, version), offset);
}

/* gcc starts some parameters' ranges after the instructions that tracers patch. */
static bool is_past_patch_area(const struct place *place, uint64_t distance)
{
	const struct arch *arch = image_arch(place->image);
	const struct function *function;
	const struct insn *insn;

	if (distance > arch->entry_padding || !place_is_call_entry(place) ||
	    error_ignore(function_decode(place->image, place->symbol, &function)))
		return false;
	for (uint64_t at = 0; at < distance; at += insn->size) {
		insn = function_insn_at(function, site_add(place->site, at));
		if (!insn || (insn->effect != EFFECT_NONE &&
			      !(insn->flow == FLOW_CALL &&
				str_equal(insn->target_name, arch->kernel.ftrace_hook))))
			return false;
	}
	return true;
}

static struct position position_of(const struct place *place, bool has_views)
{
	/* A place that was given as an offset is the instruction itself. */
	bool is_source_position = place->entry || (has_views && place->function_line);

	return (struct position){ site_link(place->site).value, !is_source_position ? LAST_VIEW
								: has_views	    ? place->view
										    : 0 };
}

bool location_expression_at(const struct place *place, Dwarf_Die *variable,
			    struct expression *expression)
{
	struct position here, start = {}, end = {}, nearest = { UINT64_MAX, LAST_VIEW };
	Dwarf_Attribute *attribute = &expression->attribute;
	struct cursor views;
	Dwarf_Addr base, previous_end = 0;
	Dwarf_Op *ops;
	size_t count;

	if (!dwarf_attr_integrate(variable, DW_AT_location, attribute))
		return false;
	views = views_of(variable, attribute);
	here = position_of(place, !views.failed);
	for (ptrdiff_t at = 0; (at = dwarf_getlocations(attribute, at, &base, &start.address,
							&end.address, &ops, &count)) > 0;) {
		bool covers, is_new = start.address != previous_end;

		previous_end = end.address;
		start.view = read_leb(&views);
		/* Without views, an empty range is taken to hold for the first alone. */
		end.view = views.failed ? start.address == end.address : read_leb(&views);
		covers = !is_before(here, start) && is_before(here, end);
		if (covers || (is_before(here, start) && is_before(start, nearest))) {
			expression->ops = ops;
			expression->count = count;
			expression->range = (struct list_range){ { start.address },
								 { end.address },
								 is_new || start.view };
			nearest = start;
		}
		if (covers)
			return true;
	}
	/* A parameter's first value is the one it was given, though its view may come later. */
	if (!place->entry || dwarf_tag(variable) != DW_TAG_formal_parameter)
		return false;
	return nearest.address == here.address ||
	       is_past_patch_area(place, nearest.address - here.address);
}

bool location_list_next(Dwarf_Die *variable, struct site site, struct site *start)
{
	uint64_t here = site_link(site).value, nearest = UINT64_MAX;
	Dwarf_Addr base, low, high;
	Dwarf_Attribute list;
	Dwarf_Op *ops;
	size_t count;

	if (!dwarf_attr(variable, DW_AT_location, &list))
		return false;
	for (ptrdiff_t at = 0;
	     (at = dwarf_getlocations(&list, at, &base, &low, &high, &ops, &count)) > 0;)
		if (low > here && low < high)
			nearest = MIN(nearest, low);
	*start = site_add(site, nearest - here);
	return nearest - here < site.section->size - site.offset;
}
