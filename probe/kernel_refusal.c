/* The places where the kernel allows no kprobe, each with its reason. */
#include <string.h>

#include "probe/describe.h"
#include "probe/kernel_target.h"
#include "symbols/code/call_entry.h"
#include "symbols/code/insn.h"
#include "symbols/code/patched.h"
#include "symbols/kernel/kaslr.h"

static bool is_freed_after_start(const struct place *place)
{
	const char *section = place->site.section->name;

	return str_starts(section, ".init") || str_starts(section, ".altinstr") ||
	       (image_kind(place->image) == IMAGE_VMLINUX && str_starts(section, ".exit"));
}

/* These are sections in a module, and marked regions in vmlinux. */
static bool is_in_forbidden_region(const struct place *place)
{
	static const char *const regions[][3] = {
		{ ".noinstr.text", "__noinstr_text_start", "__noinstr_text_end" },
		{ ".kprobes.text", "__kprobes_text_start", "__kprobes_text_end" },
		{ ".entry.text", "__entry_text_start", "__entry_text_end" },
	};
	uint64_t at = site_link(place->site).value;

	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		const struct symbol *start = image_unique_symbol(place->image, regions[i][1]);
		const struct symbol *end = image_unique_symbol(place->image, regions[i][2]);

		if (str_equal(place->site.section->name, regions[i][0]) ||
		    (start && end && at >= site_link(start->site).value &&
		     at < site_link(end->site).value))
			return true;
	}
	return false;
}

static bool lists_name(const struct map *names, struct module *module, const char *name,
		       size_t length)
{
	_free_ char *key = module_name(module)
				   ? xasprintf("%.*s [%s]", (int)length, name, module_name(module))
				   : xstrndup(name, length);

	return map_find(names, key, strlen(key));
}

/* The kernel lists one of a function's names. It also judges a clone or .cold piece by its parent.
 */
static bool lists_function(const struct map *names, struct module *module,
			   const struct place *place)
{
	const struct symbol_array *all = image_symbol_array(place->image);
	const struct symbol *alias = place->symbol;

	while (alias > all->items && site_equal(alias[-1].site, place->symbol->site))
		alias--;
	for (; alias < all->items + all->count && site_equal(alias->site, place->symbol->site);
	     alias++)
		if (lists_name(names, module, alias->name, strlen(alias->name)))
			return true;
	return lists_name(names, module, place->symbol->name, strcspn(place->symbol->name, "."));
}

static bool is_blacklisted(const struct kprobe_limits *limits, struct module *module,
			   const struct place *place)
{
	const char *name = place->symbol->name;
	struct address start;

	if (strchr(name, '.') &&
	    lists_name(&limits->forbidden_names, module, name, strcspn(name, ".")))
		return true;
	/* By address where that can be done, since a duplicate symbol may be allowed. */
	if (limits->forbidden_starts.count &&
	    module_match_symbol(module, place->symbol, &start) == MATCH_CERTAIN)
		return map_find(&limits->forbidden_starts, &start.value, sizeof(start.value));
	return lists_function(&limits->forbidden_names, module, place);
}

/* Reading the kernel's list is slow, so when placing, a function that looks right is left to the
 * kernel. */
static bool is_notrace(struct kernel_target *target, struct module *module,
		       const struct place *place)
{
	/* Without sizes, aliases are not known either. */
	if (!target->tracefs || !place->symbol->size ||
	    (target->placing && insn_hook_size(place->image, place->symbol->site)))
		return false;
	if (!target->traceable_read)
		kprobe_limits_read_traceable(target->tracefs, &target->limits);
	target->traceable_read = true;
	return target->limits.traceable.count &&
	       !lists_function(&target->limits.traceable, module, place) &&
	       !str_equal(kernel_config(target->kernel, "KPROBE_EVENTS_ON_NOTRACE"), "y");
}

struct error *kernel_refusal(struct target *base, const struct place *place, bool is_return)
{
	struct kernel_target *target = (struct kernel_target *)base;
	struct module *module = image_module(place->image);
	const char *name = place->symbol->name;

	if (is_freed_after_start(place) &&
	    !(target->awaited && str_starts(place->site.section->name, ".init")))
		return error_hint(
			error_failed("%s is init code (%s), which the kernel frees once it has run",
				     name, place->site.section->name),
			"probe a function that it calls; or in a module, before that is loaded");
	if (target->tracefs && !target->blacklist_read)
		kprobe_limits_read_blacklist(&target->limits);
	target->blacklist_read = true;
	if (is_in_forbidden_region(place) ||
	    (module && is_blacklisted(&target->limits, module, place)))
		return error_hint(error_failed("%s is on the kernel's kprobe blacklist", name),
				  "a probe there could recurse or crash; probe one of its callers");
	if (module && is_notrace(target, module, place))
		return error_hint(
			error_failed(
				"%s is a notrace function, where this kernel allows no kprobe events",
				name),
			"probe one of its callers, or build with CONFIG_KPROBE_EVENTS_ON_NOTRACE");
	if (!place_is_call_entry(place) && image_patches_site(place->image, place->site))
		return error_hint(
			error_failed(
				"the kernel patches that instruction of %s as it runs (a jump label or static call)",
				name),
			"probe the next line, or the next instruction by its offset");
	if (is_return && return_probe_can_deadlock(name))
		return error_hint(error_failed("a return probe on %s can deadlock", name),
				  "`lprobe contention` measures the time spent there");
	return is_return ? call_entry_check(place->image, place->symbol) : NULL;
}
