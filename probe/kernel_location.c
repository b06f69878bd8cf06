/* Hands a place to the kernel in the first way that is certain: by name, by anchor, by address. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "probe/describe.h"
#include "probe/kernel_target.h"
#include "symbols/kernel/kaslr.h"

static bool is_plain_name(const char *name)
{
	if (isdigit((unsigned char)*name))
		return false;
	for (; *name; name++)
		if (!isalnum((unsigned char)*name) && !strchr("_.$", *name))
			return false;
	return true;
}

/*
 * Whether the kernel, given this name, will take this very symbol. For MODULE:NAME, Linux 6.1
 * takes the first of several without a word. A bare name is looked up in every module.
 */
static bool name_is_certain(struct image *image, const struct symbol *symbol, bool qualified)
{
	struct module *module = image_module(image);
	_array_ struct ksym_list all = {};
	const struct ksym *ksym;
	struct address address;

	if (!is_plain_name(symbol->name) || !is_plain_name(image_name(image)))
		return false;
	if (!module)
		return image_unique_symbol(image, symbol->name);
	ksym = kallsyms_unique(kernel_kallsyms(module_kernel(module)), module_name(module),
			       symbol->name);
	kallsyms_named(kernel_kallsyms(module_kernel(module)), symbol->name, &all);
	if (!ksym || (!qualified && all.count > 1))
		return false;
	return image_unique_symbol(image, symbol->name) ||
	       (module_match_symbol(module, symbol, &address) == MATCH_CERTAIN &&
		address.value == ksym->address.value);
}

/* The nearest function with a name of its own, at or before the place in its section. */
static const struct symbol *find_anchor(const struct place *place, struct address address)
{
	struct module *module = image_module(place->image);
	const struct symbol_array *all = image_symbol_array(place->image);
	const struct symbol *first = all->items, *at = place->symbol;

	if (module && !module_section_is_rigid(module, place->site.section))
		return NULL;
	while (at + 1 < first + all->count && site_equal(at[1].site, at->site))
		at++;
	for (size_t left = at - first + 1; left--;) {
		const struct symbol *anchor = &first[left];
		struct address start;

		if (anchor->site.section != place->site.section)
			break;
		if (anchor->kind != SYMBOL_FUNCTION ||
		    !name_is_certain(place->image, anchor,
				     image_kind(place->image) == IMAGE_MODULE))
			continue;
		if (!address.value ||
		    (module_match_symbol(module, anchor, &start) == MATCH_CERTAIN &&
		     start.value + place->site.offset - anchor->site.offset == address.value))
			return anchor;
		break;
	}
	return NULL;
}

static char *location_from(const struct place *place, const struct symbol *symbol)
{
	bool in_module = image_kind(place->image) == IMAGE_MODULE;

	return xasprintf("%s%s%s+%" PRIu64, in_module ? image_name(place->image) : "",
			 in_module ? ":" : "", symbol->name,
			 place->site.offset - symbol->site.offset);
}

static struct error *cannot_locate(struct module *module, const struct place *place)
{
	if (kernel_kallsyms(module_kernel(module))->hidden)
		return error_hint(
			error_failed(
				"%s is not the only one of its name, and kernel addresses are hidden",
				place->symbol->name),
			"run as root, with kernel.kptr_restrict below 2");
	return error_failed("%s is in the file, but not in the running kernel",
			    place->symbol->name);
}

static bool keeps_arguments(struct kernel_target *target)
{
	if (target->arguments_at_return < 0)
		target->arguments_at_return =
			!target->tracefs || return_probes_keep_arguments(target->tracefs);
	return target->arguments_at_return;
}

struct error *kernel_locate(struct target *base, const struct place *place, struct probe *probe,
			    struct reach *reach)
{
	struct module *module = image_module(place->image);
	bool in_module = image_kind(place->image) == IMAGE_MODULE;
	struct address address = {};
	enum match match =
		module ? module_match_symbol(module, place->symbol, &address) : MATCH_NONE;
	const struct symbol *anchor = NULL;

	if (match != MATCH_NONE)
		address.value += place->site.offset - place->symbol->site.offset;
	reach->by_own_name = name_is_certain(place->image, place->symbol, in_module);
	reach->uncertain = match == MATCH_ONE_OF_DUPLICATES;
	if (reach->by_own_name)
		anchor = place->symbol;
	else if (match == MATCH_CERTAIN || !module ||
		 kernel_kallsyms(module_kernel(module))->hidden)
		anchor = find_anchor(place, address);
	if (anchor)
		probe->location = location_from(place, anchor);
	else if (match != MATCH_NONE)
		probe->location = xasprintf("0x%" PRIx64, address.value);
	else if (module)
		return cannot_locate(module, place);
	reach->arguments_at_return =
		probe->is_return && anchor && keeps_arguments((struct kernel_target *)base);
	probe->kind = KPROBE;
	probe->module = in_module ? xstrdup(image_name(place->image)) : NULL;
	probe->module_file = xstrdup(((struct kernel_target *)base)->module_file);
	probe->load_id = module ? module_load_id(module) : 0;
	probe->survives_reload = anchor;
	probe->awaits_module = ((struct kernel_target *)base)->awaited;
	probe->address = kprobe_address(place, address);
	probe->call_entry &= !return_probe_can_deadlock(place->symbol->name);
	return NULL;
}

#define DATA_ANCHORS_TRIED 16

/* vmlinux has a dozen such sections, between two marks. */
static bool is_freed_data(struct image *image, struct site site)
{
	const struct symbol *begin = image_unique_symbol(image, "__init_begin");
	const struct symbol *end = image_unique_symbol(image, "__init_end");
	uint64_t at = site_link(site).value;

	return str_starts(site.section->name, ".init") ||
	       (begin && end && at >= site_link(begin->site).value &&
		at < site_link(end->site).value);
}

/* The variable itself if its name is certain, or else a neighbour in its section whose name is. */
static const struct symbol *find_data_anchor(struct image *image, const struct symbol *symbol)
{
	const struct symbol *all = image_symbol_array(image)->items;

	for (size_t i = 0; i < DATA_ANCHORS_TRIED; i++) {
		size_t at = symbol - all + (i % 2 ? -((i + 1) / 2) : i / 2);

		if (at < image_symbol_array(image)->count &&
		    all[at].site.section == symbol->site.section &&
		    (!i || (all[at].kind == SYMBOL_OBJECT && !symbol_is_code(symbol))) &&
		    name_is_certain(image, &all[at], false))
			return &all[at];
	}
	return NULL;
}

struct error *kernel_fetch_static(struct target *target _unused_, const struct place *place,
				  struct site site, bool address_only, struct probe *probe,
				  char **fetch)
{
	const struct symbol *symbol = image_symbol_at(place->image, site);
	struct module *module = image_module(place->image);
	struct address address;

	if (strstr(site.section->name, "percpu"))
		return error_failed("it is a per-CPU variable, which a probe cannot read");
	if (!address_only && is_freed_data(place->image, site))
		return error_failed("it is in %s, which the kernel frees after initialisation",
				    site.section->name);
	symbol = symbol && !address_only ? find_data_anchor(place->image, symbol) : NULL;
	if (symbol) {
		*fetch = xasprintf("@%s%+" PRId64, symbol->name,
				   (int64_t)(site.offset - symbol->site.offset));
		return NULL;
	}
	if (!module || !module_address_of(module, site, &address))
		return error_failed("its address in the running kernel is not known");
	*fetch = xasprintf("%c0x%" PRIx64, address_only ? '\\' : '@', address.value);
	probe->survives_reload = false;
	return NULL;
}
