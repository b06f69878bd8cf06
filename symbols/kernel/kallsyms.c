#include "symbols/kernel/kallsyms.h"

#include <string.h>

#include "symbols/elf/image.h"
#include "util/file.h"
#include "util/sort.h"

static char *parse_hex(char *at, uint64_t *value)
{
	const char *start = at;

	for (*value = 0; at - start < 16; at++) {
		if (*at >= '0' && *at <= '9')
			*value = *value << 4 | (*at - '0');
		else if (*at >= 'a' && *at <= 'f')
			*value = *value << 4 | (*at - 'a' + 10);
		else
			break;
	}
	return at == start ? NULL : at;
}

/* "ADDRESS TYPE NAME" and, for a module, a tab and "[MODULE]". */
static bool parse_line(char *line, struct ksym *ksym)
{
	char *at = parse_hex(line, &ksym->address.value), *end;

	if (!at || at[0] != ' ' || !at[1] || at[2] != ' ' || !at[3] || at[3] == '\t')
		return false;
	ksym->type = at[1];
	ksym->name = at + 3;
	ksym->module = NULL;
	at = strchr(at + 3, '\t');
	if (!at)
		return true;
	*at++ = '\0';
	end = strchr(at, ']');
	if (*at != '[' || !end)
		return false;
	*end = '\0';
	ksym->module = at + 1;
	return true;
}

void kallsyms_parse(struct kallsyms *kallsyms, char *text)
{
	const char *module = NULL;
	struct ksym ksym;

	*kallsyms = (struct kallsyms){ .text = text, .hidden = true };
	for (char *line; (line = next_line(&text));) {
		if (!parse_line(line, &ksym) || name_maps_code(ksym.name))
			continue;
		if (str_equal(ksym.module, module))
			ksym.module = module; /* so that most comparisons are of pointers */
		module = ksym.module;
		kallsyms->hidden &= !ksym.address.value;
		array_push(kallsyms, ksym);
	}
}

void kallsyms_free(struct kallsyms *kallsyms)
{
	name_index_free(&kallsyms->names);
	free(kallsyms->by_address);
	free(kallsyms->items);
	free(kallsyms->text);
	*kallsyms = (struct kallsyms){};
}

/* The next one after @previous, which is NULL at first, that is called @name or @name.ANYTHING. */
static const struct ksym *next_of_family(struct kallsyms *kallsyms, const char *name,
					 const struct ksym *previous)
{
	struct name_index *index = &kallsyms->names;

	if (!index->heads)
		name_index_build(index, kallsyms->items, kallsyms->count, sizeof(struct ksym));
	for (uint32_t at = previous ? name_index_next(index, previous - kallsyms->items + 1)
				    : name_index_first(index, name);
	     at; at = name_index_next(index, at)) {
		const char *rest = str_after(kallsyms->items[at - 1].name, name);

		if (rest && (!*rest || *rest == '.'))
			return &kallsyms->items[at - 1];
	}
	return NULL;
}

static const struct ksym *next_named(struct kallsyms *kallsyms, const char *name,
				     const struct ksym *ksym)
{
	do
		ksym = next_of_family(kallsyms, name, ksym);
	while (ksym && ksym->name[strlen(name)]);
	return ksym;
}

bool kallsyms_has_family(struct kallsyms *kallsyms, const char *module, const char *name)
{
	for (const struct ksym *ksym = NULL; (ksym = next_of_family(kallsyms, name, ksym));)
		if (str_equal(ksym->module, module))
			return true;
	return false;
}

void kallsyms_named(struct kallsyms *kallsyms, const char *name, struct ksym_list *found)
{
	for (const struct ksym *ksym = NULL; (ksym = next_named(kallsyms, name, ksym));)
		array_push(found, ksym);
}

const struct ksym *kallsyms_unique(struct kallsyms *kallsyms, const char *module, const char *name)
{
	const struct ksym *only = NULL;

	for (const struct ksym *ksym = NULL; (ksym = next_named(kallsyms, name, ksym));) {
		if (!str_equal(ksym->module, module))
			continue;
		if (only)
			return NULL;
		only = ksym;
	}
	return only;
}

const struct ksym *kallsyms_in_order(struct kallsyms *kallsyms, size_t position)
{
	if (!kallsyms->by_address) {
		_free_ uint64_t *keys = xcalloc(kallsyms->count, sizeof(*keys));

		for (size_t i = 0; i < kallsyms->count; i++)
			keys[i] = kallsyms->items[i].address.value;
		kallsyms->by_address = order_by_keys(keys, kallsyms->count);
	}
	return &kallsyms->items[kallsyms->by_address[position]];
}

/* No function or variable is as large: an address this far past a symbol is not in it. */
#define LARGEST_SYMBOL (64UL << 20)

const struct ksym *kallsyms_at(struct kallsyms *kallsyms, struct address address, uint64_t *gap)
{
	size_t low = 0, high = kallsyms->hidden ? 0 : kallsyms->count;
	const struct ksym *best;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (address.value < kallsyms_in_order(kallsyms, middle)->address.value)
			high = middle;
		else
			low = middle + 1;
	}
	best = low ? kallsyms_in_order(kallsyms, low - 1) : NULL;
	if (!best || address.value - best->address.value >= LARGEST_SYMBOL)
		return NULL;
	if (gap)
		*gap = low < kallsyms->count ? kallsyms_in_order(kallsyms, low)->address.value -
						       best->address.value
					     : 0;
	while (--low) {
		const struct ksym *alias = kallsyms_in_order(kallsyms, low - 1);

		if (alias->address.value != best->address.value)
			break;
		if (name_is_marker(best->name) || !name_is_marker(alias->name))
			best = alias;
	}
	return best;
}

bool ksym_is_code(const struct ksym *ksym)
{
	return ksym->type == 't' || ksym->type == 'T' || ksym->type == 'w' || ksym->type == 'W';
}

bool name_is_marker(const char *name)
{
	static const char *const whole[] = { "_text",	   "_stext",	   "_etext",
					     "_sinittext", "_einittext",   "_sdata",
					     "_edata",	   "_end",	   "__bss_start",
					     "__bss_stop", "__init_begin", "__init_end" };

	if (name[0] != '_')
		return name[0] == '.' || name[0] == '$';
	for (size_t i = 0; i < ARRAY_SIZE(whole); i++)
		if (str_equal(name, whole[i]))
			return true;
	return name[1] == '_' &&
	       (str_ends(name, "text_start") || str_ends(name, "text_end") ||
		str_ends(name, "_thunk_start") || str_ends(name, "_thunk_end") ||
		str_starts(name, "__start_rodata") || str_starts(name, "__start___") ||
		str_starts(name, "__stop___") || str_equal(name, "__per_cpu_start") ||
		str_equal(name, "__per_cpu_end"));
}
