#include "locks/naming/statics.h"

#include <bpf/btf.h>
#include <inttypes.h>
#include <string.h>

#define MAX_CPUS 8192
#define CACHE_LINE 64

/* A variable is one @type; or, with a @stride, an array whose elements may be of a known type. */
struct learnt_layout {
	wait_mask called; /* by the code that indexes it */
	uint32_t stride;
	ARRAY(uint64_t) lock_offsets; /* in an element */
	bool typed;
	struct type type;
};

struct statics {
	struct kernel *kernel;
	struct catalog *catalog;
	struct map layouts; /* by symbol */
	struct map structs; /* by symbol: a type_list of the structs that have its size */
	bool percpu_read;
	uint64_t percpu_start, percpu_end;
	struct ksym_list module_percpu;
	ARRAY(uint64_t) percpu_offsets;
};

struct statics *statics_new(struct kernel *kernel, struct catalog *catalog)
{
	struct statics *statics = xcalloc(1, sizeof(*statics));

	statics->kernel = kernel;
	statics->catalog = catalog;
	return statics;
}

void statics_free(struct statics *statics)
{
	map_for_each(entry, &statics->layouts)
		array_free(&((struct learnt_layout *)entry->value)->lock_offsets);
	map_free_values(&statics->layouts);
	map_free_arrays(&statics->structs);
	array_free(&statics->percpu_offsets);
	array_free(&statics->module_percpu);
	free(statics);
}

bool statics_find_site(struct image *image, struct site site, struct static_place *place)
{
	const struct symbol *symbol = image_symbol_at(image, site);

	if (!symbol || symbol->kind != SYMBOL_OBJECT)
		return false;
	*place = (struct static_place){ { symbol->name, image, symbol },
					site.offset - symbol->site.offset };
	return true;
}

static bool find_in_kernel(struct statics *statics, uint64_t address, struct static_place *place)
{
	struct module *module;
	struct site site;

	return kernel_site_of(statics->kernel, (struct address){ address }, &module, &site) &&
	       statics_find_site(module_image(module), site, place);
}

static bool read_variable(struct kernel *kernel, const char *name, void *into, size_t size)
{
	const struct ksym *ksym = kallsyms_unique(kernel_kallsyms(kernel), NULL, name);

	return ksym && kernel_read(kernel, ksym->address, into, size) == size;
}

static void read_percpu_areas(struct statics *statics)
{
	struct kallsyms *kallsyms = kernel_kallsyms(statics->kernel);
	const struct ksym *start = kallsyms_unique(kallsyms, NULL, "__per_cpu_start");
	const struct ksym *end = kallsyms_unique(kallsyms, NULL, "__per_cpu_end");
	uint32_t cpus;

	statics->percpu_read = true;
	if (!start || !end || !read_variable(statics->kernel, "nr_cpu_ids", &cpus, sizeof(cpus)) ||
	    cpus > MAX_CPUS)
		return;
	statics->percpu_start = start->address.value;
	statics->percpu_end = end->address.value;
	array_for_each(ksym, kallsyms)
		if (ksym->module && ksym->address.value - statics->percpu_end < MODULE_PERCPU_SIZE)
			array_push(&statics->module_percpu, ksym);
	statics->percpu_offsets.items = xcalloc(cpus, sizeof(uint64_t));
	if (read_variable(statics->kernel, "__per_cpu_offset", statics->percpu_offsets.items,
			  cpus * sizeof(uint64_t)))
		statics->percpu_offsets.count = cpus;
}

/* Where per-CPU symbols are not zero-based, those of modules lie among vmlinux's own. */
static bool find_module_percpu(struct statics *statics, uint64_t address,
			       struct static_place *place)
{
	const struct ksym *nearest = NULL;
	const struct symbol *symbol;
	struct module *module;

	array_for_each(ksym, &statics->module_percpu)
		if ((*ksym)->address.value <= address &&
		    (!nearest || (*ksym)->address.value > nearest->address.value))
			nearest = *ksym;
	module = nearest ? kernel_module(statics->kernel, nearest->module) : NULL;
	symbol = module ? image_unique_symbol(module_image(module), nearest->name) : NULL;
	if (!symbol)
		return false;
	*place = (struct static_place){ { symbol->name, module_image(module), symbol },
					address - nearest->address.value };
	return place->offset < symbol->size || !image_file(place->variable.image);
}

bool statics_find_address(struct statics *statics, struct address address,
			  struct static_place *place)
{
	if (!address.value)
		return false;
	if (!statics->percpu_read)
		read_percpu_areas(statics);
	array_for_each(offset, &statics->percpu_offsets) {
		uint64_t at = address.value - *offset;

		if (at >= statics->percpu_start && at < statics->percpu_end)
			return find_in_kernel(statics, at, place);
		if (at - statics->percpu_end < MODULE_PERCPU_SIZE)
			return find_module_percpu(statics, at, place);
	}
	return find_in_kernel(statics, address.value, place);
}

/* Without the suffix that gcc gives a function's statics (lock.3), or that LTO gives any. */
static char *source_name(const char *symbol)
{
	size_t length = strcspn(symbol, ".");
	const char *suffix = symbol + length;

	if (*suffix && (strspn(suffix, ".0123456789") == strlen(suffix) ||
			str_starts(suffix, ".llvm.") || str_starts(suffix, ".lto_priv.")))
		return xstrndup(symbol, length);
	return xstrdup(symbol);
}

static char *name_with_type(struct statics *statics, struct global variable, int64_t offset,
			    struct strides strides, wait_mask kinds, struct lock_path *path)
{
	_free_ char *fallback = source_name(variable.name);
	const char *name;
	struct type type;

	if (!catalog_variable(statics->catalog, variable, &type, &name) ||
	    !layout_find_lock(type, offset, strides, kinds, path))
		return NULL;
	return lock_path_in_variable(path, name ?: fallback);
}

char *statics_name_by_type(struct statics *statics, const struct static_place *place,
			   wait_mask kinds, struct lock_path *path)
{
	return name_with_type(statics, place->variable, (int64_t)place->offset, (struct strides){},
			      kinds, path);
}

/* kallsyms gives only the distance to the next symbol, which includes the padding before that. */
static bool has_size(struct global variable, uint64_t size)
{
	uint64_t extent = variable.symbol->size;

	if (image_file(variable.image) || size < OBJECT_MIN_SIZE)
		return extent == size;
	return extent >= size && extent - size < CACHE_LINE;
}

/* The code indexes the variable itself, not an array somewhere in it. */
static uint32_t stride_of(const struct fact *fact)
{
	uint32_t stride = fact->strides.bytes[0];
	const struct symbol *symbol = fact->variable.symbol;

	if (fact->kind != FACT_VARIABLE || !stride || fact->strides.bytes[1] || fact->offset > 0 ||
	    -fact->offset >= stride)
		return 0;
	return !symbol || symbol->size % stride == 0 ? stride : 0;
}

/* Those without a name too, which the catalog leaves out: many a global has such a type. */
static const struct type_list *structs_of_size(struct statics *statics, struct global variable)
{
	void **slot = map_slot(&statics->structs, &variable.symbol, sizeof(variable.symbol));
	const struct btf *btf = catalog_own_btf(variable.image);
	struct type_list *structs = *slot;

	if (structs)
		return structs;
	*slot = structs = xcalloc(1, sizeof(*structs));
	for (uint32_t id = 1, end = btf ? btf__type_cnt(btf) : 0; id < end; id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);

		if (btf_is_struct(type) && has_size(variable, type->size))
			array_push(structs, type_from_btf(btf, id));
	}
	return structs;
}

/* Code indexes a struct's first member just as it would an array that is the whole variable. */
static bool may_wrap_array(struct statics *statics, const struct static_place *place,
			   uint32_t stride, wait_mask kinds, wait_mask called)
{
	struct lock_path path;

	if (!place->variable.symbol)
		return false;
	array_for_each(type, structs_of_size(statics, place->variable)) {
		if (!layout_find_lock(*type, (int64_t)place->offset, (struct strides){}, kinds,
				      &path))
			continue;
		/* On PREEMPT_RT a mutex starts with a spinlock, which only its own code takes. */
		if (!(called & path.kind))
			continue;
		for (size_t i = 0; i < path.count; i++)
			if (path.steps[i].element && type_size(path.steps[i].type) == stride)
				return true;
	}
	return false;
}

/* A struct that starts with an array looks like one, but its other members are no elements. */
static bool is_in_element(const struct learnt_layout *layout, uint64_t offset)
{
	return array_any(seen, &layout->lock_offsets, *seen == offset % layout->stride);
}

void statics_learn(struct statics *statics, const struct static_place *place,
		   const struct constraints *constraints)
{
	const struct symbol *symbol = place->variable.symbol;
	struct learnt_layout *layout =
		map_get_or_new(&statics->layouts, &symbol, sizeof(symbol), sizeof(*layout));

	array_for_each(fact, &constraints->facts) {
		uint32_t stride = stride_of(fact);

		if (!stride || fact->variable.symbol != symbol ||
		    place->offset % stride != (uint64_t)-fact->offset)
			continue;
		if (!layout->stride || stride < layout->stride) {
			layout->stride = stride;
			layout->typed = false;
			layout->lock_offsets.count = 0;
		}
		layout->called |= constraints->kinds;
		if (!is_in_element(layout, place->offset))
			array_push(&layout->lock_offsets, place->offset % layout->stride);
	}
	array_for_each(fact, &constraints->facts) {
		int64_t start = (int64_t)place->offset + fact->offset;
		uint64_t size = type_size(fact->type);

		if (fact->kind != FACT_TYPE || !type_is_aggregate(fact->type) || start < 0 ||
		    (layout->typed && !layout_contains(fact->type, 0, layout->type)))
			continue;
		if (layout->stride ? size == layout->stride && start % layout->stride == 0
				   : !start && has_size(place->variable, size)) {
			layout->typed = true;
			layout->type = fact->type;
		}
	}
}

/* Like rcu_state, many a variable is the only one of a struct of its own name. */
static bool type_by_namesake(struct statics *statics, struct global variable, struct type *type)
{
	return catalog_struct(statics->catalog, catalog_own_btf(variable.image), variable.name,
			      type) &&
	       has_size(variable, type_size(*type));
}

char *statics_name_by_layout(struct statics *statics, const struct static_place *place,
			     wait_mask kinds, struct lock_path *path)
{
	const struct learnt_layout *learnt =
		map_get(&statics->layouts, &place->variable.symbol, sizeof(place->variable.symbol));
	struct learnt_layout layout = learnt ? *learnt : (struct learnt_layout){};
	_free_ char *name = source_name(place->variable.name), *element = NULL;
	uint64_t offset = place->offset;
	struct type namesake;

	if (type_by_namesake(statics, place->variable, &namesake)) {
		layout = (struct learnt_layout){ .typed = true, .type = namesake };
	} else if (layout.stride) {
		if (!is_in_element(&layout, offset) ||
		    may_wrap_array(statics, place, layout.stride, kinds, layout.called))
			return NULL;
		element = xasprintf("%s[%" PRIu64 "]", name, offset / layout.stride);
		offset %= layout.stride;
	}
	if (layout.typed &&
	    layout_find_lock(layout.type, (int64_t)offset, (struct strides){}, kinds, path))
		return lock_path_in_variable(path, element ?: name);
	path->count = 0;
	if (element && offset)
		return xasprintf("%s+0x%" PRIx64, element, offset);
	return take(element);
}

char *statics_name_by_constraints(struct statics *statics, const struct constraints *constraints,
				  struct static_place *place, struct lock_path *path)
{
	array_for_each(fact, &constraints->facts) {
		_free_ char *variable = NULL;
		struct type type;
		char *name;

		if (fact->kind != FACT_VARIABLE || fact->offset > 0)
			continue;
		*place = (struct static_place){ fact->variable, -fact->offset };
		name = name_with_type(statics, fact->variable, -fact->offset, fact->strides,
				      constraints->kinds, path);
		if (name || catalog_variable(statics->catalog, fact->variable, &type, NULL))
			return name;
		if (fact->variable.symbol && type_by_namesake(statics, fact->variable, &type) &&
		    layout_find_lock(type, -fact->offset, fact->strides, constraints->kinds, path))
			return lock_path_in_variable(path, fact->variable.name);
		path->count = 0;
		if (!fact->strides.bytes[0])
			return statics_name_by_offset(place);
		variable = source_name(fact->variable.name);
		if (stride_of(fact) && !may_wrap_array(statics, place, stride_of(fact),
						       constraints->kinds, constraints->kinds))
			return fact->offset ? xasprintf("%s[*]+0x%" PRIx64, variable, place->offset)
					    : xasprintf("%s[*]", variable);
	}
	return NULL;
}

char *statics_name_by_offset(const struct static_place *place)
{
	_free_ char *name = source_name(place->variable.name);

	return place->offset ? xasprintf("%s+0x%" PRIx64, name, place->offset) : take(name);
}
