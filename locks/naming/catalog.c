#include "locks/naming/catalog.h"

#include <bpf/btf.h>
#include <dwarf.h>
#include <string.h>

#include "locks/naming/members.h"
#include "util/map.h"

#define WORD 8
/* Larger structs are passed and returned in memory. */
#define LARGEST_IN_REGISTERS 16

struct named_id {
	uint32_t hash, id;
};

/* The named types that one BTF adds to its base. */
struct btf_index {
	struct named_id *slots;
	size_t slot_count;
	ARRAY(uint32_t) structs;
};

struct known_variable {
	bool typed;
	bool searched;
	struct type type;
	const char *name;
};

struct catalog {
	struct kernel *kernel;
	struct map indexes;   /* by BTF */
	struct map variables; /* by symbol */
	struct map shapes;    /* by BTF, unit or search */
	struct map units;     /* by DIE: a map of its variables' DIEs, by name */
};

struct catalog *catalog_new(struct kernel *kernel)
{
	struct catalog *catalog = xcalloc(1, sizeof(*catalog));

	catalog->kernel = kernel;
	return catalog;
}

void catalog_free(struct catalog *catalog)
{
	map_for_each(entry, &catalog->indexes) {
		struct btf_index *index = entry->value;

		free(index->slots);
		array_free(&index->structs);
	}
	map_free_values(&catalog->indexes);
	map_free_values(&catalog->variables);
	map_for_each(entry, &catalog->units)
		map_free_values(entry->value);
	map_free_values(&catalog->units);
	map_for_each(entry, &catalog->shapes) {
		struct shape_list *shapes = entry->value;

		array_for_each(shape, shapes)
			free(shape->path);
		array_free(shapes);
	}
	map_free_values(&catalog->shapes);
	free(catalog);
}

static const char *name_of(const struct btf *btf, const struct btf_type *type)
{
	return btf__name_by_offset(btf, type->name_off) ?: "";
}

static uint32_t hash_name(const char *name)
{
	return hash_bytes(name, strlen(name));
}

static const struct btf_index *index_of(struct catalog *catalog, const struct btf *btf)
{
	void **known = map_slot(&catalog->indexes, &btf, sizeof(btf));
	const struct btf *base = btf__base_btf(btf);
	uint32_t first = base ? btf__type_cnt(base) : 1, end = btf__type_cnt(btf);
	struct btf_index *index = *known;

	if (index)
		return index;
	*known = index = xcalloc(1, sizeof(*index));
	for (index->slot_count = 16; index->slot_count <= end - first;)
		index->slot_count *= 2;
	index->slots = xcalloc(index->slot_count, sizeof(*index->slots));
	for (uint32_t id = first; id < end; id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);
		uint32_t hash, at;

		if (!type->name_off ||
		    !(btf_is_func(type) || btf_is_var(type) || btf_is_struct(type)))
			continue;
		if (btf_is_struct(type))
			array_push(&index->structs, id);
		hash = hash_name(name_of(btf, type));
		for (at = hash; index->slots[at & (index->slot_count - 1)].id;)
			at++;
		index->slots[at & (index->slot_count - 1)] = (struct named_id){ hash, id };
	}
	return index;
}

/* Counts the types of this kind and name that @btf adds, and gives the last. */
static size_t look_up(struct catalog *catalog, const struct btf *btf, int kind, const char *name,
		      uint32_t *found)
{
	const struct btf_index *index = index_of(catalog, btf);
	uint32_t hash = hash_name(name);
	size_t count = 0;

	for (uint32_t at = hash; index->slots[at & (index->slot_count - 1)].id; at++) {
		struct named_id slot = index->slots[at & (index->slot_count - 1)];
		const struct btf_type *type = btf__type_by_id(btf, slot.id);

		if (slot.hash == hash && btf_kind(type) == kind &&
		    str_equal(name_of(btf, type), name)) {
			*found = slot.id;
			count++;
		}
	}
	return count;
}

const struct btf *catalog_own_btf(struct image *image)
{
	const struct btf *btf = image_btf(image);

	return btf && (image_kind(image) != IMAGE_MODULE || btf__base_btf(btf)) ? btf : NULL;
}

struct global catalog_resolve(struct catalog *catalog, struct global global)
{
	_array_ struct ksym_list found = {};
	const struct symbol *symbol;
	struct module *module;
	struct site site;

	if (global.symbol || !global.name || !catalog->kernel)
		return global;
	kallsyms_named(kernel_kallsyms(catalog->kernel), global.name, &found);
	if (found.count != 1 ||
	    !kernel_site_of(catalog->kernel, found.items[0]->address, &module, &site))
		return global;
	symbol = image_symbol_at(module_image(module), site);
	if (!symbol || !site_equal(symbol->site, site))
		return global;
	return (struct global){ symbol->name, module_image(module), symbol };
}

/* BTF knows things only by name, so it cannot say which of two statics it means. */
static bool type_in_btf(struct catalog *catalog, struct global global, int kind, struct type *type)
{
	const struct btf *btf = catalog_own_btf(global.image);
	uint32_t id;

	if (!btf || look_up(catalog, btf, kind, global.name, &id) != 1 ||
	    !image_unique_symbol(global.image, global.name))
		return false;
	*type = type_from_btf(btf, btf__type_by_id(btf, id)->type);
	return true;
}

bool catalog_function(struct catalog *catalog, struct global function, struct type *type)
{
	Dwarf_Die origin;

	function = catalog_resolve(catalog, function);
	if (!function.symbol || symbol_role(function.name) != ROLE_PLAIN)
		return false;
	if (catalog_own_btf(function.image))
		return type_in_btf(catalog, function, BTF_KIND_FUNC, type);
	if (!image_function_die(function.image, function.symbol->site, &origin))
		return false;
	origin = die_origin(&origin);
	*type = type_from_die(&origin);
	return true;
}

/* NULL for a function. */
static struct known_variable *known_variable(struct catalog *catalog, struct global variable)
{
	const void *key = variable.symbol ? (const void *)variable.symbol : variable.name;
	struct known_variable *known = map_get(&catalog->variables, &key, sizeof(key));

	if (known || (variable.symbol && symbol_is_code(variable.symbol)))
		return known;
	*map_slot(&catalog->variables, &key, sizeof(key)) = known = xcalloc(1, sizeof(*known));
	known->typed =
		variable.symbol && type_in_btf(catalog, variable, BTF_KIND_VAR, &known->type);
	return known;
}

static void describe_variable(struct known_variable *known, Dwarf_Die *die)
{
	known->type = type_of_die(die);
	known->name = dwarf_diename(die);
	known->typed = !type_is_incomplete(known->type);
}

static const struct map *variables_of_unit(struct catalog *catalog, Dwarf_Die *unit)
{
	struct map *variables = map_get(&catalog->units, &unit->addr, sizeof(unit->addr));

	if (variables)
		return variables;
	*map_slot(&catalog->units, &unit->addr, sizeof(unit->addr)) = variables =
		xcalloc(1, sizeof(*variables));
	die_for_each_child(child, unit) {
		const char *name =
			dwarf_tag(&child) == DW_TAG_variable ? dwarf_diename(&child) : NULL;
		void **slot = name ? map_slot_string(variables, name) : NULL;

		if (slot) { /* a definition comes after its declaration, and may have a length */
			free(*slot);
			*slot = xmemdup(&child, sizeof(child));
		}
	}
	return variables;
}

void catalog_note_use(struct catalog *catalog, struct global variable, struct global function)
{
	struct known_variable *known = known_variable(catalog, catalog_resolve(catalog, variable));
	struct debuginfo *info = image_debuginfo(function.image);
	Dwarf_Die unit, *die;

	if (!known || known->typed || !info ||
	    !debuginfo_unit_at(info, function.symbol->site, &unit))
		return;
	die = map_get_string(variables_of_unit(catalog, &unit), variable.name);
	if (die)
		describe_variable(known, die);
}

bool catalog_variable(struct catalog *catalog, struct global variable, struct type *type,
		      const char **name)
{
	struct known_variable *known;
	Dwarf_Die die;

	variable = catalog_resolve(catalog, variable);
	known = known_variable(catalog, variable);
	if (!known)
		return false;
	if (!known->typed && !known->searched && variable.symbol &&
	    image_debuginfo(variable.image) &&
	    debuginfo_variable_of(image_debuginfo(variable.image), variable.symbol, &die))
		describe_variable(known, &die);
	known->searched = true;
	*type = known->type;
	if (name)
		*name = known->name;
	return known->typed;
}

bool catalog_variable_at_hand(struct catalog *catalog, struct global variable, struct type *type)
{
	const struct known_variable *known;

	variable = catalog_resolve(catalog, variable);
	known = known_variable(catalog, variable);
	if (known && !known->typed && variable.image && image_kind(variable.image) == IMAGE_VMLINUX)
		return false;
	return catalog_variable(catalog, variable, type, NULL);
}

bool catalog_struct(struct catalog *catalog, const struct btf *btf, const char *name,
		    struct type *type)
{
	for (; btf; btf = btf__base_btf(btf)) {
		uint32_t id;
		size_t count = look_up(catalog, btf, BTF_KIND_STRUCT, name, &id);

		if (count) {
			*type = type_from_btf(btf, id);
			return count == 1;
		}
	}
	return false;
}

/* Returns whether the list is new, and so still empty. */
bool catalog_keep_shapes(struct catalog *catalog, const void *key, size_t size,
			 struct shape_list **shapes)
{
	void **slot = map_slot(&catalog->shapes, key, size);
	bool is_new = !*slot;

	*shapes = *slot = *slot ?: xcalloc(1, sizeof(**shapes));
	return is_new;
}

static void add_shape(struct shape_list *shapes, struct type type)
{
	array_push(shapes, (struct shape){ type, type_size(type), layout_is_flexible(type), NULL });
}

const struct shape_list *catalog_shapes(struct catalog *catalog, const struct btf *btf)
{
	struct shape_list *shapes;

	if (!catalog_keep_shapes(catalog, &btf, sizeof(const struct btf *), &shapes) || !btf)
		return shapes;
	array_for_each(id, &index_of(catalog, btf)->structs)
		add_shape(shapes, type_from_btf(btf, *id));
	array_for_each(inherited, catalog_shapes(catalog, btf__base_btf(btf)))
		array_push(shapes, *inherited);
	return shapes;
}

const struct shape_list *catalog_shapes_of(struct catalog *catalog, struct global function)
{
	const struct btf *btf = catalog_own_btf(function.image);
	struct shape_list *shapes;
	Dwarf_Die unit;

	if (btf)
		return catalog_shapes(catalog, btf);
	/* Only in C are they all at the top of the unit. */
	if (image_kind(function.image) == IMAGE_PROGRAM || !image_debuginfo(function.image) ||
	    !debuginfo_unit_at(image_debuginfo(function.image), function.symbol->site, &unit))
		return NULL;
	if (!catalog_keep_shapes(catalog, &unit.addr, sizeof(unit.addr), &shapes))
		return shapes;
	die_for_each_child(child, &unit) {
		struct type type = type_from_die(&child);

		if (type_kind(type) == TYPE_STRUCT && type_name(type) && type_size(type))
			add_shape(shapes, type);
	}
	return shapes;
}

struct type catalog_complete(struct catalog *catalog, struct image *image, struct type type)
{
	struct type whole;

	if (type_is_incomplete(type) && type_tag(type) &&
	    catalog_struct(catalog, catalog_own_btf(image), type_tag(type), &whole))
		return whole;
	return type;
}

static bool is_passed_in_memory(struct type type)
{
	return type_size(type) > LARGEST_IN_REGISTERS;
}

/* C++ and Rust have rules of their own for passing structs, so nothing after one is certain. */
static bool follows_c_rules(struct type function, struct type passed)
{
	return function.btf || !type_is_aggregate(passed);
}

bool function_argument_pointee(struct type function, size_t word, struct type *pointee)
{
	_array_ struct member_list parameters = {};
	size_t first = is_passed_in_memory(type_target(function));

	if (!follows_c_rules(function, type_target(function)))
		return false;
	type_members(function, &parameters);
	array_for_each(parameter, &parameters) {
		size_t words = (type_size(parameter->type) + WORD - 1) / WORD;

		if (word < first || !follows_c_rules(function, parameter->type))
			return false;
		if (is_passed_in_memory(parameter->type) ||
		    type_kind(type_strip(parameter->type)) == TYPE_FLOAT)
			continue;
		if (word < first + words)
			return layout_find_pointee(parameter->type, (int64_t)(word - first) * WORD,
						   (struct strides){}, pointee);
		first += words;
	}
	return false;
}

bool function_result_pointee(struct type function, size_t word, struct type *pointee)
{
	struct type result = type_target(function);

	return !is_passed_in_memory(result) && follows_c_rules(function, result) &&
	       word * WORD < type_size(result) &&
	       layout_find_pointee(result, (int64_t)word * WORD, (struct strides){}, pointee);
}
