#include "symbols/kernel/kaslr.h"

#include "symbols/kernel/kernel_private.h"

#define START_UNKNOWN 1

static struct kallsyms *kallsyms_of(const struct module *module)
{
	return kernel_kallsyms(module->kernel);
}

/* The kernel's entry for a symbol whose name occurs once on both sides. */
static const struct ksym *sole_match(struct module *module, const struct symbol *symbol)
{
	const struct ksym *ksym = kallsyms_unique(kallsyms_of(module), module->name, symbol->name);

	return ksym && image_unique_symbol(module->image, symbol->name) ? ksym : NULL;
}

static uint64_t kaslr_offset_between(const struct symbol *symbol, const struct ksym *ksym)
{
	return ksym->address.value - site_link(symbol->site).value;
}

/* How far vmlinux as a whole is from its link addresses. */
static void find_kaslr_offset(struct module *module)
{
	struct image *image = module_image(module);
	const struct symbol *start;
	const struct ksym *ksym;

	if (module->kaslr_offset_sought || module->name || !image->file)
		return;
	module->kaslr_offset_sought = true;
	start = image_unique_symbol(image, "_stext");
	ksym = start ? sole_match(module, start) : NULL;
	module->kaslr_offset_known = ksym && !kallsyms_of(module)->hidden;
	module->kaslr_offset = module->kaslr_offset_known ? kaslr_offset_between(start, ksym) : 0;
}

/* Both tables are in address order, so *@position only goes forward, and no name is looked up. */
static bool is_in_place(struct module *module, const struct symbol *symbol, size_t *position)
{
	struct kallsyms *kallsyms = kallsyms_of(module);
	uint64_t address = site_link(symbol->site).value + module->kaslr_offset;

	while (*position < kallsyms->count &&
	       kallsyms_in_order(kallsyms, *position)->address.value < address)
		++*position;
	for (size_t at = *position; at < kallsyms->count; at++) {
		const struct ksym *ksym = kallsyms_in_order(kallsyms, at);

		if (ksym->address.value != address)
			break;
		if (!ksym->module && str_equal(ksym->name, symbol->name))
			return true;
	}
	return false;
}

/* FGKASLR leaves the build id as it is, so only the distances can show it. */
static bool distances_differ(struct module *module)
{
	size_t position = 0;

	find_kaslr_offset(module);
	array_for_each(symbol, image_symbol_array(module->image)) {
		const struct ksym *ksym;

		if (symbol->kind != SYMBOL_FUNCTION || is_in_place(module, symbol, &position))
			continue;
		ksym = sole_match(module, symbol);
		if (ksym && kaslr_offset_between(symbol, ksym) != module->kaslr_offset)
			return true;
	}
	return false;
}

/* Where addresses are hidden, functions that are out of the file's order have moved. */
static bool orders_differ(struct module *module)
{
	const struct symbol *previous = NULL;
	const struct ksym *previous_ksym = NULL;

	array_for_each(symbol, image_symbol_array(module->image)) {
		const struct ksym *ksym =
			symbol->kind == SYMBOL_FUNCTION ? sole_match(module, symbol) : NULL;

		if (!ksym)
			continue;
		if (previous && ksym < previous_ksym && !site_equal(previous->site, symbol->site))
			return true;
		previous = symbol;
		previous_ksym = ksym;
	}
	return false;
}

bool module_is_shuffled(struct module *module)
{
	if (!module->measured && !module->name && module_image(module)->file)
		module->shuffled = kallsyms_of(module)->hidden ? orders_differ(module)
							       : distances_differ(module);
	module->measured = true;
	return module->shuffled;
}

bool module_section_is_rigid(struct module *module, const struct section *section)
{
	if (!module_image(module)->file) /* the section is a guess, unless sysfs named it */
		return !kallsyms_of(module)->hidden && *section->name;
	return !section->executable || !module_is_shuffled(module);
}

/* Where a module's section was loaded. sysfs names only the first of two with one name. */
static uint64_t section_start(struct module *module, const struct section *section)
{
	const struct image *image = module->image;
	uint64_t *start;

	if (!module->section_starts)
		module->section_starts = xcalloc(image->sections.count, sizeof(uint64_t));
	start = &module->section_starts[section - image->sections.items];
	if (*start)
		return *start;
	*start = START_UNKNOWN;
	if (str_starts(section->name, ".init"))
		return *start;
	array_for_each(other, &image->sections)
		if (other != section && str_equal(other->name, section->name))
			return *start;
	*start = module_section_start(module, section->name).value ?: START_UNKNOWN;
	return *start;
}

/* The address of a site whose section moved as one piece, to a known place. */
static bool rigid_address(struct module *module, struct site site, struct address *address)
{
	struct image *image = module_image(module);

	if (kallsyms_of(module)->hidden ||
	    (image->file && !module_section_is_rigid(module, site.section)))
		return false;
	address->value = site_link(site).value;
	if (!image->file)
		return true;
	if (module->name) {
		address->value = section_start(module, site.section) + site.offset;
		return section_start(module, site.section) != START_UNKNOWN;
	}
	find_kaslr_offset(module);
	if (site.section->link_start) /* per-CPU data that starts at 0 stays there */
		address->value += module->kaslr_offset;
	return module->kaslr_offset_known;
}

/* Symbols of one name: the file's, the kernel's, and which is which so far. */
struct duplicates {
	struct symbol_list symbols;
	struct ksym_list ksyms;
	const struct ksym **matches; /* one for each symbol */
};

static void duplicates_free(struct duplicates *duplicates)
{
	array_free(&duplicates->symbols);
	array_free(&duplicates->ksyms);
	free(duplicates->matches);
}

static bool is_taken(const struct duplicates *duplicates, const struct ksym *ksym)
{
	for (size_t i = 0; i < duplicates->symbols.count; i++)
		if (duplicates->matches[i] == ksym)
			return true;
	return false;
}

/* How many functions on each side of a duplicate symbol must have moved with it. */
#define NEIGHBOURS 3

/* Counts the nearest unique symbols before (-1) or after (1) a duplicate symbol. -1 if they moved
 * apart. */
static int count_neighbours(struct module *module, const struct symbol *symbol, int step, int count,
			    uint64_t *kaslr_offset)
{
	const struct symbol_array *all = image_symbol_array(module->image);
	int wanted = count + NEIGHBOURS;

	for (size_t at = symbol - all->items + step;
	     count >= 0 && count < wanted && at < all->count; at += step) {
		const struct symbol *other = &all->items[at];
		const struct ksym *ksym =
			other->kind == symbol->kind ? sole_match(module, other) : NULL;

		if (other->site.section != symbol->site.section)
			break;
		if (ksym && count && *kaslr_offset != kaslr_offset_between(other, ksym))
			return -1;
		if (ksym)
			*kaslr_offset = kaslr_offset_between(other, ksym);
		count += ksym != NULL;
	}
	return count;
}

/*
 * A neighbour at the right distance can be chance, above all when functions are sorted by name. A
 * whole run of them is not, nor is one in a module's section, which is never split.
 */
static bool address_by_neighbours(struct module *module, const struct symbol *symbol,
				  struct address *address)
{
	uint64_t kaslr_offset = 0;
	int count = count_neighbours(module, symbol, -1, 0, &kaslr_offset);

	if (count_neighbours(module, symbol, 1, count, &kaslr_offset) <
	    (module->name ? 1 : 2 * NEIGHBOURS))
		return false;
	address->value = site_link(symbol->site).value + kaslr_offset;
	return true;
}

static void match_by_position(struct module *module, struct duplicates *duplicates)
{
	for (size_t i = 0; i < duplicates->symbols.count; i++) {
		const struct symbol *symbol = duplicates->symbols.items[i];
		struct address address;

		if (!rigid_address(module, symbol->site, &address) &&
		    !address_by_neighbours(module, symbol, &address))
			continue;
		array_for_each(ksym, &duplicates->ksyms)
			if ((*ksym)->address.value == address.value && !is_taken(duplicates, *ksym))
				duplicates->matches[i] = *ksym;
	}
}

/* A duplicate symbol and its size, or one of the kernel's and the room that it has. */
struct extent {
	const void *owner;
	uint64_t size;
};

struct extent_list {
	ARRAY_OF(struct extent);
};

static int compare_extents(const void *left, const void *right)
{
	const struct extent *a = left, *b = right;

	return compare_numbers(b->size, a->size)
		       ?: compare_numbers((uintptr_t)a->owner, (uintptr_t)b->owner);
}

/* The duplicate symbols of one kind, code or data, that are still unmatched, and the places that
 * are free. */
static void gather_extents(struct module *module, const struct duplicates *duplicates, bool code,
			   struct extent_list *sizes, struct extent_list *rooms)
{
	for (size_t i = 0; i < duplicates->symbols.count; i++)
		if (!duplicates->matches[i] && symbol_is_code(duplicates->symbols.items[i]) == code)
			array_push(sizes, (struct extent){ duplicates->symbols.items[i],
							   duplicates->symbols.items[i]->size });
	array_for_each(ksym, &duplicates->ksyms) {
		uint64_t gap = 0;

		kallsyms_at(kallsyms_of(module), (*ksym)->address, &gap);
		if (!is_taken(duplicates, *ksym) && ksym_is_code(*ksym) == code)
			array_push(rooms, (struct extent){ *ksym, gap ?: UINT64_MAX });
	}
	array_sort(sizes, compare_extents);
	array_sort(rooms, compare_extents);
}

/*
 * Pairs duplicate symbols with places, the largest first. Where a duplicate symbol would not fit
 * the next place, those so far must fill the places so far: only duplicate symbols between two such
 * cuts can be taken for one another.
 */
static const struct ksym *match_by_size(struct module *module, const struct duplicates *duplicates,
					const struct symbol *symbol, struct symbol_list *alike)
{
	_array_ struct extent_list sizes = {}, rooms = {};
	const struct ksym *match = NULL;

	gather_extents(module, duplicates, symbol_is_code(symbol), &sizes, &rooms);
	for (size_t i = 0; sizes.count == rooms.count && i < sizes.count; i++) {
		if (sizes.items[i].size > rooms.items[i].size)
			return NULL;
		array_push(alike, sizes.items[i].owner);
		match = sizes.items[i].owner == symbol ? rooms.items[i].owner : match;
		if (i + 1 < sizes.count && sizes.items[i].size <= rooms.items[i + 1].size)
			continue;
		if (match)
			break;
		alike->count = 0;
	}
	return match;
}

static void gather_duplicates(struct module *module, const char *name,
			      struct duplicates *duplicates)
{
	_array_ struct symbol_list symbols = {};
	_array_ struct ksym_list ksyms = {};

	image_symbols_named(module->image, name, &symbols);
	array_for_each(symbol, &symbols)
		if (!module->name || !str_starts((*symbol)->site.section->name, ".init"))
			array_push(&duplicates->symbols, *symbol);
	kallsyms_named(kallsyms_of(module), name, &ksyms);
	array_for_each(ksym, &ksyms)
		if (str_equal((*ksym)->module, module->name))
			array_push(&duplicates->ksyms, *ksym);
	duplicates->matches = xcalloc(duplicates->symbols.count, sizeof(const struct ksym *));
}

static const struct ksym *match_duplicate(struct module *module, const struct symbol *symbol,
					  struct symbol_list *alike)
{
	_cleanup_(duplicates_free) struct duplicates duplicates = {};

	gather_duplicates(module, symbol->name, &duplicates);
	match_by_position(module, &duplicates);
	for (size_t i = 0; i < duplicates.symbols.count; i++)
		if (duplicates.symbols.items[i] == symbol && duplicates.matches[i])
			return duplicates.matches[i];
	return match_by_size(module, &duplicates, symbol, alike);
}

void module_duplicates_alike(struct module *module, const struct symbol *symbol,
			     struct symbol_list *alike)
{
	match_duplicate(module, symbol, alike);
}

enum match module_match_symbol(struct module *module, const struct symbol *symbol,
			       struct address *address)
{
	_array_ struct symbol_list alike = {};
	const struct ksym *ksym;

	if (kallsyms_of(module)->hidden)
		return MATCH_NONE;
	if (!module_image(module)->file)
		return rigid_address(module, symbol->site, address) ? MATCH_CERTAIN : MATCH_NONE;
	ksym = sole_match(module, symbol) ?: match_duplicate(module, symbol, &alike);
	if (!ksym)
		return MATCH_NONE;
	*address = ksym->address;
	return alike.count > 1 ? MATCH_ONE_OF_DUPLICATES : MATCH_CERTAIN;
}

bool module_address_of(struct module *module, struct site site, struct address *address)
{
	const struct symbol *symbol;

	if (rigid_address(module, site, address))
		return true;
	symbol = image_symbol_at(module->image, site);
	if (!symbol || module_match_symbol(module, symbol, address) != MATCH_CERTAIN)
		return false;
	address->value += site.offset - symbol->site.offset;
	return true;
}

static bool site_by_symbol(struct module *module, struct address address, struct site *site)
{
	const struct ksym *ksym = kallsyms_at(kallsyms_of(module), address, NULL);
	_array_ struct symbol_list symbols = {};

	if (!ksym || !str_equal(ksym->module, module->name))
		return false;
	image_symbols_named(module->image, ksym->name, &symbols);
	array_for_each(symbol, &symbols) {
		uint64_t offset = address.value - ksym->address.value;
		struct address start;

		/* One past the end is where a call that never returns would return to. */
		if (offset <= (*symbol)->size &&
		    module_match_symbol(module, *symbol, &start) == MATCH_CERTAIN &&
		    start.value == ksym->address.value) {
			*site = site_add((*symbol)->site, offset);
			return true;
		}
	}
	return false;
}

static bool lies_at(struct module *module, uint64_t link, struct address address, struct site *site)
{
	struct address found;

	return image_site_at(module->image, (struct link_address){ link }, site) &&
	       rigid_address(module, *site, &found) && found.value == address.value;
}

bool module_site_of(struct module *module, struct address address, struct site *site)
{
	struct image *image = module_image(module);

	/* Only this way finds a module's code, and functions that were shuffled. */
	if (image->file && site_by_symbol(module, address, site))
		return true;
	find_kaslr_offset(module);
	if (!module->name || !image->file)
		return lies_at(module, address.value - module->kaslr_offset, address, site) ||
		       lies_at(module, address.value, address, site);
	/* Without CONFIG_KALLSYMS_ALL, data has no symbols in the kernel. */
	array_for_each(section, &image->sections) {
		struct address start;

		*site = (struct site){ section, 0 };
		if (!section->executable && rigid_address(module, *site, &start) &&
		    address.value - start.value < section->size) {
			site->offset = address.value - start.value;
			return true;
		}
	}
	return false;
}

bool kernel_site_of(struct kernel *kernel, struct address address, struct module **module,
		    struct site *site)
{
	const struct ksym *ksym = kallsyms_at(kernel_kallsyms(kernel), address, NULL);

	*module = ksym ? kernel_module(kernel, ksym->module) : NULL;
	return *module && module_site_of(*module, address, site);
}

void kernel_frames_at(struct kernel *kernel, struct address address, struct source_frames *frames)
{
	const struct ksym *ksym = kallsyms_at(kernel_kallsyms(kernel), address, NULL);
	struct module *module = ksym ? kernel_module(kernel, ksym->module) : NULL;
	struct site site;

	if (module && module_has_debug_file(module) && image_debuginfo(module_image(module)) &&
	    module_site_of(module, address, &site))
		debuginfo_frames_at(image_debuginfo(module->image), site, frames);
}
