#include "probe/slow_paths.h"

#include <inttypes.h>
#include <string.h>

#include "probe/describe.h"
#include "symbols/code/function.h"

#define ANCHOR "_stext"

char *location_of_address(struct kernel *kernel, struct address address)
{
	const struct ksym *first = kallsyms_unique(kernel_kallsyms(kernel), NULL, ANCHOR);

	if (!first || address.value - first->address.value > INT32_MAX)
		return NULL;
	return xasprintf(ANCHOR "+%" PRIu64, address.value - first->address.value);
}

static bool address_of_location(struct kernel *kernel, const char *location,
				struct address *address)
{
	const struct ksym *first = kallsyms_unique(kernel_kallsyms(kernel), NULL, ANCHOR);
	uint64_t distance;

	if (!first || !parse_u64(str_after(location, ANCHOR "+") ?: "", 10, &distance))
		return false;
	address->value = first->address.value + distance;
	return true;
}

struct slow_scan slow_scan_new(struct module *module, const struct strings *placed)
{
	return (struct slow_scan){ module, placed, NULL, NULL };
}

void slow_scan_free(struct slow_scan *scan)
{
	image_free(take(scan->own_image));
}

/* Measuring must not wait for a download, or for a module's files to be unpacked. */
static struct image *image_of(struct slow_scan *scan)
{
	if (!scan->image)
		scan->image = scan->own_image = module_image_for_now(scan->module);
	return scan->image = scan->image ?: module_image(scan->module);
}

static bool address_of(const struct slow_scan *scan, struct site site, struct address *address)
{
	if (!scan->own_image)
		return module_address_of(scan->module, site, address);
	address->value = site_link(site).value;
	return true;
}

static bool locate(const struct slow_scan *scan, struct site site, struct slow_place *place)
{
	place->location = address_of(scan, site, &place->address)
				  ? location_of_address(module_kernel(scan->module), place->address)
				  : NULL;
	return place->location;
}

static void places_free(struct slow_place_list *places)
{
	array_for_each(place, places)
		free(place->location);
	array_free(places);
}

static bool is_in_body(const struct slow_scan *scan, const struct function *body,
		       struct address address)
{
	struct address start;

	return array_any(part, &body->parts,
			 address_of(scan, (*part)->site, &start) &&
				 address.value - start.value < (*part)->size);
}

/* If another run's probes hide some of @ends, they are that run's. Returns whether they did. */
static bool take_hidden_ends(const struct slow_scan *scan, const struct function *body,
			     struct slow_place_list *ends)
{
	_cleanup_(places_free) struct slow_place_list theirs = {};
	struct address address;

	array_for_each(location, scan->placed)
		if (address_of_location(module_kernel(scan->module), *location, &address) &&
		    is_in_body(scan, body, address))
			array_push(&theirs, (struct slow_place){ xstrdup(*location), address });
	array_for_each(place, &theirs) {
		if (array_any(end, ends, str_equal(end->location, place->location)))
			continue;
		places_free(ends);
		*ends = theirs;
		theirs = (struct slow_place_list){};
		return true;
	}
	return false;
}

static bool takes_spinlock(_unused_ const struct function *body, const struct insn *insn)
{
	const struct lock_function *called =
		insn->flow == FLOW_CALL ? lock_function_named(insn->target_name) : NULL;

	return called && called->type == WAIT_SPINLOCK && lock_function_acquires(called);
}

static void find_ends(struct slow_scan *scan, const struct symbol *symbol,
		      bool (*is_end)(const struct function *body, const struct insn *insn),
		      struct slow_place_list *ends)
{
	_cleanup_(function_freep) struct function *body = NULL;
	struct slow_place place;

	if (error_ignore(function_read(image_of(scan), symbol, &body)))
		return;
	array_for_each(insn, &body->insns)
		if (is_end(body, insn) && locate(scan, insn->site, &place))
			array_push(ends, place);
	if (!take_hidden_ends(scan, body, ends) && !body->complete)
		places_free(ends);
}

/* @names has spaces between them. */
static void find_entries(struct slow_scan *scan, const char *names, struct symbol_list *symbols)
{
	_strings_ struct strings list = {};

	strings_split(&list, names, " ");
	array_for_each(name, &list)
		image_symbols_of_family(image_of(scan), *name, symbols);
	array_keep_if(symbol, symbols,
		      symbol_is_code(*symbol) && symbol_role((*symbol)->name) <= ROLE_CLONE);
}

static void add_function(struct slow_scan *scan, const struct symbol *symbol,
			 const char *gives_up_in, struct slow_function_list *functions)
{
	struct slow_function *function =
		array_push(functions, (struct slow_function){ .name = xstrdup(symbol->name) });
	struct place place = { scan->image, symbol->site, symbol, .entry = true };
	_array_ struct symbol_list others = {};

	if (!locate(scan, symbol->site, &function->entry))
		return;
	function->entry.address = kprobe_address(&place, function->entry.address);
	if (!gives_up_in) {
		find_ends(scan, symbol, function_always_exits_at, &function->ends);
		return;
	}
	find_entries(scan, gives_up_in, &others);
	array_for_each(other, &others)
		if (!function->ends.count)
			find_ends(scan, *other, takes_spinlock, &function->ends);
}

void slow_scan_path(struct slow_scan *scan, const struct lock_function *path,
		    struct slow_function_list *functions)
{
	_array_ struct symbol_list symbols = {};

	find_entries(scan, path->pattern, &symbols);
	if (!symbols.count)
		find_entries(scan, path->stand_ins ?: "", &symbols);
	array_for_each(symbol, &symbols)
		add_function(scan, *symbol, NULL, functions);
}

void slow_scan_hook(struct slow_scan *scan, const struct hook *hook,
		    struct slow_function_list *functions)
{
	_array_ struct symbol_list symbols = {};

	find_entries(scan, hook->function, &symbols);
	/* Such a clone may be given a member in place of the object. */
	if (array_any(symbol, &symbols, strstr((*symbol)->name, ".isra")))
		return;
	array_for_each(symbol, &symbols)
		add_function(scan, *symbol, hook->gives_up_in, functions);
}

void slow_functions_free(struct slow_function_list *functions)
{
	array_for_each(function, functions) {
		free(function->name);
		free(function->entry.location);
		places_free(&function->ends);
	}
	array_free(functions);
}
