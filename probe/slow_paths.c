#include "probe/slow_paths.h"

#include <inttypes.h>

#include "probe/describe.h"
#include "symbols/code/function.h"

#define ANCHOR "_stext"

struct scan {
	struct module *vmlinux;
	struct image *image;
	const struct strings *placed;
	struct slow_function_list *functions;
};

char *location_of_address(struct kernel *kernel, struct address address)
{
	const struct ksym *first = kallsyms_unique(kernel_kallsyms(kernel), NULL, ANCHOR);

	if (!first || address.value - first->address.value > INT32_MAX)
		return NULL;
	return xasprintf(ANCHOR "+%" PRIu64, address.value - first->address.value);
}

static char *location_of(const struct scan *scan, struct site site)
{
	struct address address;

	return module_address_of(scan->vmlinux, site, &address)
		       ? location_of_address(module_kernel(scan->vmlinux), address)
		       : NULL;
}

static bool is_in_body(const struct scan *scan, const struct function *body, const char *location)
{
	const struct ksym *first =
		kallsyms_unique(kernel_kallsyms(module_kernel(scan->vmlinux)), NULL, ANCHOR);
	struct address start;
	uint64_t distance;

	if (!first || !parse_u64(str_after(location, ANCHOR "+") ?: "", 10, &distance))
		return false;
	return array_any(part, &body->parts,
			 module_address_of(scan->vmlinux, (*part)->site, &start) &&
				 first->address.value + distance - start.value < (*part)->size);
}

static bool find_exits(const struct scan *scan, const struct function *body, struct strings *exits)
{
	bool hidden = false;

	array_for_each(insn, &body->insns) {
		char *location =
			function_always_exits_at(body, insn) ? location_of(scan, insn->site) : NULL;

		if (location)
			array_push(exits, location);
	}
	array_for_each(location, scan->placed)
		hidden |= is_in_body(scan, body, *location) && !strings_contain(exits, *location);
	if (!hidden)
		return body->complete && exits->count;
	strings_free(exits);
	array_for_each(location, scan->placed)
		if (is_in_body(scan, body, *location))
			strings_add_once(exits, *location);
	return true;
}

static void add_function(struct scan *scan, const struct lock_function *what,
			 const struct symbol *symbol)
{
	struct slow_function function = { what, symbol->name, .entry = NULL };
	_cleanup_(function_freep) struct function *body = NULL;
	struct place place = { scan->image, symbol->site, symbol, .entry = true };

	function.entry = location_of(scan, symbol->site);
	if (!function.entry || error_ignore(function_read(scan->image, symbol, &body)) ||
	    !find_exits(scan, body, &function.exits) ||
	    !module_address_of(scan->vmlinux, symbol->site, &function.address))
		strings_free(&function.exits);
	function.address = kprobe_address(&place, function.address);
	array_push(scan->functions, function);
}

static bool add_named(struct scan *scan, const struct lock_function *what, const char *names)
{
	_strings_ struct strings list = {};
	_array_ struct symbol_list symbols = {};
	bool found = false;

	strings_split(&list, names, " ");
	array_for_each(name, &list)
		image_symbols_of_family(scan->image, *name, &symbols);
	array_for_each(symbol, &symbols) {
		if (!symbol_is_code(*symbol) || symbol_role((*symbol)->name) > ROLE_CLONE)
			continue;
		add_function(scan, what, *symbol);
		found = true;
	}
	return found;
}

struct error *slow_functions_find(struct kernel *kernel, const struct strings *placed,
				  struct slow_function_list *functions)
{
	struct scan scan = { kernel_module(kernel, NULL), .placed = placed,
			     .functions = functions };

	if (kernel_kallsyms(kernel)->hidden)
		return error_hint(error_new(ERROR_UNSUPPORTED, "the kernel's addresses are hidden"),
				  "run: sysctl kernel.kptr_restrict=1");
	scan.image = module_image(scan.vmlinux);
	for (const struct lock_function *what = kernel_lock_functions; what->pattern; what++)
		if (what->action == LOCK_SLOW_PATH && !add_named(&scan, what, what->pattern))
			add_named(&scan, what, what->stand_ins ?: "");
	return NULL;
}

void slow_functions_free(struct slow_function_list *functions)
{
	array_for_each(function, functions) {
		free(function->entry);
		strings_free(&function->exits);
	}
	array_free(functions);
}
