#include <bpf/btf.h>
#include <elfutils/libdw.h>
#include <string.h>
#include <sys/param.h>

#include "symbols/elf/image_private.h"
#include "util/sort.h"

struct error *image_from_file(struct elf_file *file, struct elf_file *debug_file,
			      const struct search_paths *paths, struct image **image)
{
	_cleanup_(image_freep) struct image *made = xcalloc(1, sizeof(*made));

	made->file = file;
	made->debug_file = debug_file;
	if (paths)
		made->paths = *paths;
	TRY(image_load_elf(made));
	*image = take(made);
	return NULL;
}

struct error *image_open(const char *path, const struct search_paths *paths, struct image **image)
{
	struct elf_file *file;

	TRY(elf_file_open(path, &file));
	return image_from_file(file, NULL, paths, image);
}

void image_free(struct image *image)
{
	if (!image)
		return;
	image_symbol_array(image);
	array_for_each(state, &image->states) {
		state->clear(state->data);
		free(state->data);
	}
	array_free(&image->states);
	dwarf_end(image->dwarf);
	dwarf_end(image->shared_dwarf);
	elf_file_close(image->shared_file);
	btf__free(image->own_btf);
	for (size_t i = 0; image->relocations && i < image->sections.count; i++)
		array_free(&image->relocations[i]);
	free(image->relocations);
	name_index_free(&image->names);
	array_free(&image->symbols);
	array_free(&image->sections);
	free(image->section_of_index);
	strings_free(&image->strings);
	strings_free(&image->refused);
	elf_file_close(image->mini_file);
	elf_file_close(image->debug_file);
	elf_file_close(image->file);
	free(image->release);
	free(image->build_id);
	free(image->name);
	free(image);
}

enum image_kind image_kind(const struct image *image)
{
	return image->kind;
}

const struct arch *image_arch(const struct image *image)
{
	return image->file ? image->file->arch : arch_running();
}

const char *image_name(const struct image *image)
{
	return image->name;
}

struct elf_file *image_file(const struct image *image)
{
	return image->file;
}

bool image_is_live(const struct image *image)
{
	return image->live;
}

const char *image_build_id(const struct image *image)
{
	return image->build_id;
}

void *image_state(struct image *image, size_t size, void (*clear)(void *state))
{
	array_for_each(state, &image->states)
		if (state->clear == clear)
			return state->data;
	return array_push(&image->states, (struct image_state){ xcalloc(1, size), clear })->data;
}

const char *image_keep_text(struct image *image, const char *text)
{
	return *array_push(&image->strings, xstrdup(text));
}

void image_order_sections(struct image *image)
{
	array_sort_by(&image->sections, link_start);
}

const struct section *image_sections(const struct image *image, size_t *count)
{
	*count = image->sections.count;
	return image->sections.items;
}

const struct section *image_section_named(const struct image *image, const char *name)
{
	return array_find(section, &image->sections, str_equal(section->name, name));
}

const struct section *image_section_by_index(const struct image *image, size_t elf_index)
{
	if (!image->file || elf_index >= image->file->section_count ||
	    !image->section_of_index[elf_index])
		return NULL;
	return &image->sections.items[image->section_of_index[elf_index] - 1];
}

bool image_site_at(const struct image *image, struct link_address address, struct site *site)
{
	size_t before =
		array_partition_point(each, &image->sections, each->link_start <= address.value);
	const struct section *section = before ? &image->sections.items[before - 1] : NULL;

	if (!section || address.value - section->link_start >= section->size)
		return false;
	*site = (struct site){ section, address.value - section->link_start };
	return true;
}

size_t image_read(struct image *image, struct site site, void *into, size_t size)
{
	if (site.offset >= site.section->size)
		return 0;
	size = MIN(size, site.section->size - site.offset);
	if (!site.section->bytes)
		return image->live ? image->live->read(image->module, site, into, size) : 0;
	memcpy(into, site.section->bytes + site.offset, size);
	return size;
}

void image_order_symbols(struct image *image)
{
	struct symbol *symbols = image->symbols.items;
	size_t count = image->symbols.count;
	_free_ uint64_t *keys = xcalloc(count, sizeof(*keys));
	_free_ uint64_t *starts = xcalloc(image->sections.count, sizeof(*starts));
	_free_ uint32_t *order = NULL;

	/* With the sections packed end to end, the keys are short and quick to sort. */
	for (size_t i = 1; i < image->sections.count; i++)
		starts[i] = starts[i - 1] + image->sections.items[i - 1].size + 1;
	for (size_t i = 0; i < count; i++)
		keys[i] = starts[symbols[i].site.section - image->sections.items] +
			  symbols[i].site.offset;
	order = order_by_keys(keys, count);
	/* Each cycle of the permutation is followed in place. */
	for (size_t start = 0; start < count; start++) {
		struct symbol first = symbols[start];

		for (size_t at = start, from; (from = order[at]) != at; at = from) {
			symbols[at] = from == start ? first : symbols[from];
			order[at] = at;
		}
	}
}

static void find_symbols(struct image *image, const char *name, bool family,
			 struct symbol_list *found)
{
	const struct symbol_array *all = image_symbol_array(image);

	if (!image->names.heads)
		name_index_build(&image->names, all->items, all->count, sizeof(struct symbol));
	for (uint32_t at = name_index_first(&image->names, name); at;
	     at = name_index_next(&image->names, at)) {
		const struct symbol *symbol = &all->items[at - 1];
		const char *rest = str_after(symbol->name, name);

		if (rest && (!*rest || (family && *rest == '.')))
			array_push(found, symbol);
	}
}

void image_symbols_named(struct image *image, const char *name, struct symbol_list *found)
{
	find_symbols(image, name, false, found);
}

void image_symbols_of_family(struct image *image, const char *name, struct symbol_list *found)
{
	find_symbols(image, name, true, found);
}

const struct symbol *image_unique_symbol(struct image *image, const char *name)
{
	_array_ struct symbol_list found = {};

	image_symbols_named(image, name, &found);
	return found.count == 1 ? found.items[0] : NULL;
}

/* How many symbols that do not cover a site, such as labels in its function, are looked past. */
#define COVER_SEARCH_LIMIT 64

const struct symbol *image_symbol_at(const struct image *image, struct site site)
{
	struct link_address key = site_link(site);
	const struct symbol_array *all = image_symbol_array(image);
	size_t at = array_partition_point(each, all, site_link(each->site).value <= key.value);
	const struct symbol *best = NULL;

	for (int tries = 0; at && tries < COVER_SEARCH_LIMIT; tries++) {
		const struct symbol *symbol = &all->items[--at];

		if (best && !site_equal(symbol->site, best->site))
			break;
		if (symbol->site.section != site.section ||
		    site.offset - symbol->site.offset >= symbol->size)
			continue;
		if (!best || symbol->kind < best->kind ||
		    (symbol->kind == best->kind && symbol->global >= best->global))
			best = symbol;
	}
	return best;
}

const struct btf *image_btf(struct image *image)
{
	const Elf_Data *data;

	if (image->live)
		return image->live->btf(image->module);
	/* A module's BTF means nothing without its kernel's. */
	if (image->btf_tried || image->kind != IMAGE_VMLINUX || !image->file)
		return image->own_btf;
	image->btf_tried = true;
	data = elf_file_data(image->file, ".BTF");
	image->own_btf = data ? btf__new(data->d_buf, data->d_size) : NULL;
	return image->own_btf;
}

/* The role that the suffix at @dot gives, or -1 if compilers make no such suffix. */
static int suffix_role(const char *dot)
{
	static const struct {
		const char *word;
		enum symbol_role role;
	} suffixes[] = {
		{ "cold", ROLE_COLD },	       { "part", ROLE_PART },
		{ "isra", ROLE_CLONE },	       { "constprop", ROLE_CLONE },
		{ "specialized", ROLE_CLONE }, { "llvm", ROLE_PLAIN },
		{ "lto_priv", ROLE_PLAIN },    { "__uniq", ROLE_PLAIN },
		{ "localalias", ROLE_PLAIN },  { "warm", ROLE_COLD },
		{ "cfi", ROLE_PLAIN },	       { "cfi_jt", ROLE_PLAIN },
		{ "__part", ROLE_COLD },       { "eh", ROLE_COLD },
	};
	size_t length = strcspn(++dot, ".");

	if (length && length == strspn(dot, "0123456789"))
		return ROLE_PLAIN;
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		if (length == strlen(suffixes[i].word) && str_starts(dot, suffixes[i].word))
			return suffixes[i].role;
	return -1;
}

size_t symbol_base_length(const char *name)
{
	size_t length = strlen(name);

	/* From the end, since Go's and Rust's names have dots of their own. */
	for (const char *dot; length > 1 && (dot = memrchr(name + 1, '.', length - 1));) {
		if (suffix_role(dot) < 0)
			break;
		length = dot - name;
	}
	return length;
}

enum symbol_role symbol_role(const char *name)
{
	int role = ROLE_PLAIN;

	for (const char *dot = name + symbol_base_length(name); dot && *dot;
	     dot = strchr(dot + 1, '.'))
		role = MAX(role, suffix_role(dot));
	return role;
}

size_t symbol_owner_length(const char *name)
{
	const char *dot = name + symbol_base_length(name);

	while (*dot && suffix_role(dot) != ROLE_COLD)
		dot = strchrnul(dot + 1, '.');
	return dot - name;
}

bool name_is_padding(const char *name)
{
	return name[0] == '_' && name[1] == '_' &&
	       (!strncmp(name + 2, "pfx_", 4) || !strncmp(name + 2, "cfi_", 4));
}

bool name_maps_code(const char *name)
{
	return name[0] == '$' && (name[1] == 'x' || name[1] == 'd') && (!name[2] || name[2] == '.');
}

bool symbol_covers(const struct symbol *symbol, struct site site)
{
	return site.section == symbol->site.section &&
	       site.offset - symbol->site.offset < symbol->size;
}

bool symbol_is_code(const struct symbol *symbol)
{
	return symbol->site.section->executable && symbol->kind != SYMBOL_OBJECT;
}
