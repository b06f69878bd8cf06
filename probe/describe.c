#include "probe/describe.h"

#include <string.h>

#include "symbols/code/insn.h"

void probe_describe_place(struct probe *probe, const struct place *place)
{
	const char *section = place->site.section->name;

	probe_set_text(&probe->function, place->function);
	probe_set_text(&probe->symbol, place->symbol->name);
	probe_set_text(&probe->section, *section ? section : NULL);
	probe_set_text(&probe->file, place->file);
	probe_set_text(&probe->build_id, image_build_id(place->image));
	probe->offset = place->site.offset - place->symbol->site.offset;
	probe->line = place->line;
	probe->inlined = place->inlined;
}

/* With IBT, the kernel leaves a function's landing pad alone and probes what follows. */
struct address kprobe_address(const struct place *place, struct address address)
{
	if (address.value && site_equal(place->site, place->symbol->site))
		address.value += insn_landing_pad_size(place->image, place->site);
	return address;
}

/* Of several with one name, older kernels take the first. */
static const struct ksym *first_named(struct kernel *kernel, const char *module, const char *name)
{
	_array_ struct ksym_list found = {};

	kallsyms_named(kernel_kallsyms(kernel), name, &found);
	array_for_each(ksym, &found)
		if (!module || str_equal((*ksym)->module, module))
			return *ksym;
	return NULL;
}

static bool find_place(struct kernel *kernel, const struct ksym *ksym, uint64_t offset,
		       struct place *place)
{
	struct module *module = kernel_module(kernel, ksym->module);
	const struct symbol *symbol;
	struct site site;

	if (ksym->address.value)
		return kernel_site_of(kernel, (struct address){ ksym->address.value + offset },
				      &module, &site) &&
		       place_at(module_image(module), site, place);
	symbol = module ? image_unique_symbol(module_image(module), ksym->name) : NULL;
	if (symbol && !offset)
		place_of_symbol(module_image(module), symbol, place);
	return symbol &&
	       (!offset || ((offset < symbol->size || !module_is_shuffled(module)) &&
			    place_at(module_image(module), site_add(symbol->site, offset), place)));
}

void probe_describe_location(struct probe *probe, struct kernel *kernel)
{
	_free_ char *text = xstrdup(probe->location);
	char *colon = strchr(text, ':'), *name = colon ? colon + 1 : text,
	     *plus = strchr(name, '+');
	const struct ksym *ksym;
	struct place place;
	uint64_t offset = 0;

	if (colon)
		*colon = '\0';
	if (plus)
		*plus++ = '\0';
	if (str_starts(name, "0x") || (plus && !parse_u64(plus, 0, &offset)))
		return;
	ksym = first_named(kernel, colon ? text : NULL, name);
	probe_set_text(&probe->module, colon ? text : ksym ? ksym->module : NULL);
	probe->address.value = ksym && ksym->address.value ? ksym->address.value + offset : 0;
	if (ksym && find_place(kernel, ksym, offset, &place)) {
		probe_describe_place(probe, &place);
		probe->address = kprobe_address(&place, probe->address);
		probe->call_entry = place_is_call_entry(&place) && !probe->is_return &&
				    !return_probe_can_deadlock(place.symbol->name);
	} else {
		probe_set_text(&probe->symbol, name);
		probe->offset = offset;
	}
}

/* Older kernels take a spinlock in a return probe's own handler. */
bool return_probe_can_deadlock(const char *symbol)
{
	return str_starts(symbol, "_raw_spin_") || str_starts(symbol, "do_raw_spin_") ||
	       strstr(symbol, "queued_spin_");
}
