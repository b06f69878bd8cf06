/* An image for which there is no file: its sections and symbols are those of kallsyms and sysfs. */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "symbols/kernel/kernel_private.h"
#include "util/file.h"

/* With addresses hidden, each symbol is given a made-up one, this far from the next. */
#define HIDDEN_SPACING (1UL << 20)
/* How far the last symbol of a region may reach. */
#define OPEN_END 4096

struct live_symbol {
	const struct ksym *ksym;
	uint64_t start;
	uint64_t gap;
};

struct live_symbols {
	ARRAY_OF(struct live_symbol);
};

static void gather(struct module *module, struct live_symbols *symbols)
{
	struct kallsyms *kallsyms = kernel_kallsyms(module->kernel);

	for (size_t i = 0, next = 0; i < kallsyms->count; i++) {
		const struct ksym *ksym = kallsyms_in_order(kallsyms, i);
		struct live_symbol symbol = { ksym, ksym->address.value, OPEN_END };

		if (!str_equal(ksym->module, module->name) || name_is_padding(ksym->name))
			continue;
		if (kallsyms->hidden) {
			symbol.start = (symbols->count + 1) * HIDDEN_SPACING;
			symbol.gap = HIDDEN_SPACING;
			array_push(symbols, symbol);
			continue;
		}
		while (next < kallsyms->count &&
		       kallsyms_in_order(kallsyms, next)->address.value <= symbol.start)
			next++;
		if (next < kallsyms->count) {
			const struct ksym *after = kallsyms_in_order(kallsyms, next);
			uint64_t gap = after->address.value - symbol.start;

			if (gap < (after->module == ksym->module ? 64 : 1) * HIDDEN_SPACING)
				symbol.gap = gap;
		}
		array_push(symbols, symbol);
	}
}

static void add_section(struct image *image, const char *name, uint64_t start)
{
	strings_add(&image->strings, name);
	array_push(&image->sections,
		   (struct section){ .name = image->strings.items[image->strings.count - 1],
				     .link_start = start });
}

/* vmlinux's regions are known by the markers at their edges. */
static void add_marked_sections(struct image *image, const struct live_symbols *symbols)
{
	static const char *const markers[][2] = {
		{ "_stext", ".text" },		{ "_etext", ".data" },
		{ "_sinittext", ".init.text" }, { "_einittext", ".init.data" },
		{ "__bss_start", ".bss" },	{ "__per_cpu_start", ".data..percpu" },
		{ "__per_cpu_end", ".data" },
	};

	array_for_each(symbol, symbols)
		for (size_t i = 0; symbol->ksym->name[0] == '_' && i < ARRAY_SIZE(markers); i++)
			if (str_equal(symbol->ksym->name, markers[i][0]))
				add_section(image, markers[i][1], symbol->start);
}

static void add_listed_sections(struct image *image, const struct module *module)
{
	_free_ char *directory =
		xasprintf("%s/sys/module/%s/sections", module->kernel->root, module->name);
	_strings_ struct strings names = {};

	error_ignore(file_list(directory, &names));
	array_for_each(name, &names) {
		struct address start = module_section_start(module, *name);

		/* Init memory was freed, and may by now be another section's. */
		if (start.value && !str_starts(*name, ".init"))
			add_section(image, *name, start.value);
	}
}

/* Gives each section its extent, and makes one for symbols that lie outside all of them. */
static void fit_sections(struct image *image, const struct live_symbols *symbols)
{
	size_t known = image->sections.count, after = 0, current = SIZE_MAX;
	uint64_t end = 0;

	array_for_each(symbol, symbols) {
		struct section *section;

		for (; after < known && image->sections.items[after].link_start <= symbol->start;
		     after++) {
			current = after;
			end = image->sections.items[after].link_start;
		}
		if (current == SIZE_MAX || symbol->start > end + 64 * HIDDEN_SPACING) {
			current = image->sections.count;
			add_section(image, "", symbol->start);
		}
		section = &image->sections.items[current];
		end = symbol->start + symbol->gap;
		if (after < known)
			end = MIN(end, image->sections.items[after].link_start);
		section->size = end - section->link_start;
		section->executable |= ksym_is_code(symbol->ksym) && symbol->ksym->type != 'W' &&
				       !name_is_marker(symbol->ksym->name);
	}
}

/* Without lockdep, a lock's class is an empty struct, at the address of whatever variable follows.
 */
static bool is_empty_class(const struct live_symbols *symbols, const struct live_symbol *symbol)
{
	const char *name = symbol->ksym->name;

	return !ksym_is_code(symbol->ksym) &&
	       ((symbol > symbols->items && symbol[-1].start == symbol->start) ||
		(symbol + 1 < symbols->items + symbols->count &&
		 symbol[1].start == symbol->start)) &&
	       (strstr(name, "_key") || strstr(name, "_class"));
}

static void add_symbol(struct image *image, const struct live_symbol *live, bool hidden)
{
	const struct ksym *ksym = live->ksym;
	struct symbol symbol = { .name = ksym->name, .global = isupper((unsigned char)ksym->type) };

	if (!image_site_at(image, (struct link_address){ live->start }, &symbol.site))
		return;
	symbol.kind = name_is_marker(ksym->name)			      ? SYMBOL_LABEL
		      : ksym_is_code(ksym) && symbol.site.section->executable ? SYMBOL_FUNCTION
									      : SYMBOL_OBJECT;
	if (symbol.kind != SYMBOL_LABEL && !hidden)
		symbol.size = MIN(live->gap, symbol.site.section->size - symbol.site.offset);
	array_push(&image->symbols, symbol);
}

struct image *image_from_kallsyms(struct module *module)
{
	bool hidden = kernel_kallsyms(module->kernel)->hidden;
	struct image *image = xcalloc(1, sizeof(*image));
	_array_ struct live_symbols symbols = {};

	image->kind = module->name ? IMAGE_MODULE : IMAGE_VMLINUX;
	image->name = xstrdup(module->name ?: "vmlinux");
	image->build_id = xstrdup(module_build_id(module));
	image->paths = module->kernel->paths;
	gather(module, &symbols);
	if (!module->name)
		add_marked_sections(image, &symbols);
	else if (!hidden)
		add_listed_sections(image, module);
	image_order_sections(image);
	fit_sections(image, &symbols);
	array_keep_if(section, &image->sections, section->size);
	image_order_sections(image);
	array_for_each(symbol, &symbols)
		if (!is_empty_class(&symbols, symbol))
			add_symbol(image, symbol, hidden);
	return image;
}
