#include "locks/naming/naming.h"

#include <inttypes.h>
#include <string.h>

#include "locks/naming/member_match.h"
#include "locks/naming/statics.h"

/* Frames beyond these are never looked at, so stacks that differ only there share an answer. */
#define MAX_DEPTH 24

/* What one stack says about one kind of place in the heap. */
struct finding {
	struct lock_name name; /* its name is NULL if the stack says nothing */
	bool final;
};

/* What all the stacks say about one lock, or one offset in one cache. */
struct consensus {
	const struct finding *best;
	bool divided;
};

struct lock_namer {
	struct kernel *kernel;
	struct catalog *catalog;
	struct stack_dataflow *dataflow;
	struct statics *statics;
	struct map texts;
	struct map by_stack;	/* and kind: some of the next */
	struct map constraints; /* by what they say */
	struct map findings;	/* by constraints and place in a slab */
	struct map consensus;	/* by lock, and by place in a slab */
	struct map merged;	/* by cache: "yes" or "no" */
};

struct lock_namer *lock_namer_new(struct kernel *kernel)
{
	struct lock_namer *namer = xcalloc(1, sizeof(*namer));

	namer->kernel = kernel;
	namer->catalog = catalog_new(kernel);
	namer->dataflow = stack_dataflow_new(kernel, namer->catalog);
	namer->statics = statics_new(kernel, namer->catalog);
	return namer;
}

void lock_namer_free(struct lock_namer *namer)
{
	map_for_each(entry, &namer->constraints)
		array_free(&((struct constraints *)entry->value)->facts);
	map_free_values(&namer->constraints);
	map_free(&namer->by_stack);
	map_free_values(&namer->findings);
	map_free_values(&namer->consensus);
	map_free(&namer->merged);
	map_free(&namer->texts);
	statics_free(namer->statics);
	stack_dataflow_free(namer->dataflow);
	catalog_free(namer->catalog);
	free(namer);
}

void lock_namer_prepare(struct lock_namer *namer, const struct btf *types)
{
	catalog_shapes(namer->catalog, types);
}

/* Takes @text over. */
static const char *keep(struct lock_namer *namer, char *text)
{
	const char *kept = map_intern(&namer->texts, text);

	free(text);
	return kept;
}

/* On PREEMPT_RT, a wait for an rwlock looks like one for an rwsem. */
static wait_mask kinds_of(const struct lock_evidence *evidence)
{
	enum wait_type type = wait_type_named(evidence->type);

	if (!wait_type_has(type, TRAIT_KERNEL_LOCK))
		return WAIT_ALL_TYPES;
	return WAIT_BIT(type) | (type == WAIT_RWSEM ? WAIT_BIT(WAIT_RWLOCK) : 0);
}

/* On PREEMPT_RT, spinlocks and rwlocks sleep, and so must not be counted as spinning. */
static const char *outer_type(const struct lock_evidence *evidence, const struct lock_path *path)
{
	wait_mask waited = kinds_of(evidence);

	if (!path->count || !(path->kind & ~waited & WAIT_TYPES_WITH(TRAIT_KERNEL_LOCK)) ||
	    (waited != WAIT_BIT(WAIT_SPINLOCK) && path->kind & WAIT_TYPES_WITH(TRAIT_SPINS)))
		return NULL;
	return wait_type_name(__builtin_ctz(path->kind));
}

/*
 * Takes @found over. Stacks that say the same share their constraints, and so their findings.
 * Where they say nothing, the finding goes by the stack: see btf_of_stack().
 */
static struct constraints *keep_constraints(struct lock_namer *namer, struct constraints found)
{
	size_t own = found.facts.count ? 0 : namer->by_stack.count;
	_text_ struct text key = {};
	void **slot;

	text_add_bytes(&key, (const char *)&own, sizeof(own));
	text_add_bytes(&key, (const char *)&found.kinds, sizeof(found.kinds));
	array_for_each(fact, &found.facts)
		text_add_bytes(&key, (const char *)fact, sizeof(*fact));
	slot = map_slot(&namer->constraints, key.data, key.length);
	if (*slot)
		array_free(&found.facts);
	else
		*slot = xmemdup(&found, sizeof(found));
	return *slot;
}

static const struct constraints *constraints_of(struct lock_namer *namer,
						const struct lock_evidence *evidence)
{
	size_t depth = evidence->depth < MAX_DEPTH ? evidence->depth : MAX_DEPTH;
	uint64_t key[1 + MAX_DEPTH] = { kinds_of(evidence) };
	struct constraints found = {};
	void **slot;

	if (depth)
		memcpy(key + 1, evidence->stack, depth * sizeof(*key));
	slot = map_slot(&namer->by_stack, key, (1 + depth) * sizeof(*key));
	if (!*slot) {
		stack_dataflow_follow_stack(namer->dataflow, evidence->stack, depth,
					    kinds_of(evidence), &found);
		*slot = keep_constraints(namer, found);
	}
	return *slot;
}

static bool name_known(struct lock_namer *namer, const struct lock_evidence *evidence,
		       struct lock_name *name)
{
	const struct btf *btf = kernel_btf(namer->kernel);
	struct lock_path path;
	struct type type;

	/* Since Linux 6.6, the page of a page table is described by a struct of its own. */
	if (!(str_equal(evidence->known, "page") &&
	      catalog_struct(namer->catalog, btf, "ptdesc", &type)) &&
	    !catalog_struct(namer->catalog, btf, evidence->known, &type))
		return false;
	if (!layout_find_lock(type, evidence->offset, (struct strides){}, kinds_of(evidence),
			      &path))
		return false;
	*name = (struct lock_name){ keep(namer, lock_path_in_object(&path)), "known",
				    .outer_type = outer_type(evidence, &path) };
	return name->name;
}

static bool is_general_cache(const char *cache)
{
	return str_starts(cache, "kmalloc-") || str_starts(cache, "dma-kmalloc-");
}

static bool is_merged_cache(struct lock_namer *namer, const char *cache)
{
	void **answer = map_slot_string(&namer->merged, cache);

	if (!*answer)
		*answer = kernel_cache_is_merged(namer->kernel, cache) ? "yes" : "no";
	return str_equal(*answer, "yes");
}

/* The code passes an rwsem, but on PREEMPT_RT the wait may be for the rt_mutex inside it. */
static uint32_t distance_into_lock(struct lock_namer *namer, const struct lock_evidence *evidence,
				   const struct constraints *constraints)
{
	struct member inner;
	struct type type;

	if (kinds_of(evidence) == WAIT_BIT(WAIT_RTMUTEX) &&
	    (constraints->kinds == WAIT_BIT(WAIT_RWSEM) ||
	     constraints->kinds == WAIT_BIT(WAIT_RWLOCK)) &&
	    catalog_struct(namer->catalog, kernel_btf(namer->kernel), "rwbase_rt", &type) &&
	    type_find_member(type, "rtmutex", &inner) && inner.bit_offset / 8 <= evidence->offset)
		return inner.bit_offset / 8;
	return 0;
}

static struct slab_object slab_place_of(struct lock_namer *namer,
					const struct lock_evidence *evidence,
					const struct constraints *constraints)
{
	struct slab_object slab = { .cache = evidence->cache };

	if (!slab.cache || evidence->offset >= evidence->object_size)
		return slab;
	slab.size = evidence->object_size;
	slab.offset = evidence->offset - distance_into_lock(namer, evidence, constraints);
	slab.general = is_general_cache(slab.cache);
	slab.dedicated = !slab.general && !is_merged_cache(namer, slab.cache);
	return slab;
}

static char *slab_key(const struct lock_evidence *evidence)
{
	if (!evidence->cache)
		return xasprintf("%s", evidence->type);
	return xasprintf("%s %u %u %s", evidence->type, evidence->object_size, evidence->offset,
			 evidence->cache);
}

/* For code that cannot be read: the types of the nearest module on the stack, and the kernel's. */
static const struct btf *btf_of_stack(struct kernel *kernel, const struct lock_evidence *evidence)
{
	for (size_t i = 0; i < evidence->depth && i < MAX_DEPTH; i++) {
		const struct ksym *ksym = kallsyms_at(kernel_kallsyms(kernel),
						      (struct address){ evidence->stack[i] }, NULL);
		struct module *module =
			ksym && ksym->module ? kernel_module(kernel, ksym->module) : NULL;

		if (module)
			return catalog_own_btf(module_image(module)) ?: kernel_btf(kernel);
	}
	return kernel_btf(kernel);
}

static const struct finding *finding_of(struct lock_namer *namer,
					const struct lock_evidence *evidence)
{
	const struct constraints *constraints = constraints_of(namer, evidence);
	_free_ char *place = slab_key(evidence),
		    *key = xasprintf("%p %s", (void *)constraints, place);
	struct finding *finding = map_get_string(&namer->findings, key);
	struct lock_match match = {};
	struct slab_object slab;

	if (finding)
		return finding;
	*map_slot_string(&namer->findings, key) = finding = xcalloc(1, sizeof(*finding));
	slab = slab_place_of(namer, evidence, constraints);
	member_match_find(namer->catalog,
			  constraints->facts.count ? kernel_btf(namer->kernel)
						   : btf_of_stack(namer->kernel, evidence),
			  constraints, &slab, &match);
	finding->final = member_match_is_final(&match);
	finding->name = (struct lock_name){ keep(namer, take(match.name)),
					    match.fills_slab ? "slab" : "site",
					    .outer_type = outer_type(evidence, &match.path) };
	return finding;
}

/* Whether @outer may be a fuller name for the same lock, as for wait_queue_head.lock. */
static bool refines(const struct finding *outer, const struct finding *inner)
{
	const char *members = strchr(inner->name.name, '.');

	return outer->final && !inner->final && members && str_ends(outer->name.name, members);
}

/* With @address 0, of every lock at that offset in that cache. */
static struct consensus *consensus_on(struct lock_namer *namer,
				      const struct lock_evidence *evidence, uint64_t address)
{
	_free_ char *place = slab_key(evidence), *key = xasprintf("%" PRIx64 " %s", address, place);

	return map_get_or_new_string(&namer->consensus, key, sizeof(struct consensus));
}

static void vote(struct consensus *consensus, const struct finding *finding)
{
	if (!consensus->best || refines(finding, consensus->best))
		consensus->best = finding;
	else if (finding->name.name != consensus->best->name.name &&
		 !refines(consensus->best, finding))
		consensus->divided = true;
}

/*
 * What other stacks said of the same lock. One address stands for all that a stack waited on in a
 * cache, and memory is reused, so no other name may have been given anywhere in that cache.
 */
static const struct finding *name_from_other_stacks(struct lock_namer *namer,
						    const struct lock_evidence *evidence)
{
	const struct consensus *consensus;

	if (evidence->cache) {
		consensus = consensus_on(namer, evidence, 0);
		if (consensus->divided)
			return NULL;
		if (!is_general_cache(evidence->cache) && !is_merged_cache(namer, evidence->cache))
			return consensus->best;
	}
	if (!evidence->address.value)
		return NULL;
	consensus = consensus_on(namer, evidence, evidence->address.value);
	return consensus->divided ? NULL : consensus->best;
}

static struct lock_name symbol_name(struct lock_namer *namer, const struct lock_evidence *evidence,
				    const struct static_place *place, char *name,
				    const struct lock_path *path)
{
	struct image *image = place->variable.image;
	bool in_module = image && image_kind(image) == IMAGE_MODULE;

	return (struct lock_name){ keep(namer, name), "symbol",
				   in_module ? map_intern(&namer->texts, image_name(image)) : NULL,
				   outer_type(evidence, path) };
}

/* Without a type, only the code can show that a wait_lock belongs to the lock around it. */
static void widen_to_outer_lock(const struct constraints *constraints, struct static_place *place,
				struct lock_path *path)
{
	struct lock_path found;

	path->count = 0;
	array_for_each(fact, &constraints->facts)
		if (fact->kind == FACT_TYPE && (uint64_t)-fact->offset <= place->offset &&
		    layout_find_lock(fact->type, -fact->offset, fact->strides, constraints->kinds,
				     &found) &&
		    (!path->count || found.inner))
			*path = found;
	if (path->count)
		place->offset += path->steps[path->count - 1].start;
}

static struct lock_name name_static(struct lock_namer *namer, const struct lock_evidence *evidence,
				    struct static_place place)
{
	const struct constraints *constraints;
	struct lock_path path, outer;
	wait_mask kinds;
	struct type type;
	char *name;

	/* Following the stack finds the variable's declaration sooner than a search would. */
	if (!catalog_variable_at_hand(namer->catalog, place.variable, &type))
		constraints_of(namer, evidence);
	name = statics_name_by_type(namer->statics, &place, kinds_of(evidence), &path);
	if (name)
		return symbol_name(namer, evidence, &place, name, &path);
	constraints = constraints_of(namer, evidence);
	place.offset -= distance_into_lock(
		namer, &(struct lock_evidence){ .type = evidence->type, .offset = place.offset },
		constraints);
	statics_learn(namer->statics, &place, constraints);
	widen_to_outer_lock(constraints, &place, &outer);
	kinds = outer.count ? outer.kind : constraints->kinds;
	name = statics_name_by_layout(namer->statics, &place, kinds, &path);
	if (name)
		return symbol_name(namer, evidence, &place, name, path.count ? &path : &outer);
	/* "rcu_node.lock" says more than a variable's name and an offset. */
	if (place.offset && finding_of(namer, evidence)->final)
		return finding_of(namer, evidence)->name;
	return symbol_name(namer, evidence, &place, statics_name_by_offset(&place), &outer);
}

/* For when the address is lost, or per-CPU areas or data symbols cannot be read. */
static bool name_static_by_code(struct lock_namer *namer, const struct lock_evidence *evidence,
				struct lock_name *name)
{
	struct static_place place;
	struct lock_path path;
	char *text = statics_name_by_constraints(namer->statics, constraints_of(namer, evidence),
						 &place, &path);

	if (text)
		*name = symbol_name(namer, evidence, &place, text, &path);
	return text;
}

static bool name_directly(struct lock_namer *namer, const struct lock_evidence *evidence,
			  struct lock_name *name)
{
	struct static_place place;

	if (evidence->known && name_known(namer, evidence, name))
		return true;
	if (evidence->cache)
		return false;
	if (!statics_find_address(namer->statics, evidence->address, &place))
		return name_static_by_code(namer, evidence, name);
	*name = name_static(namer, evidence, place);
	return true;
}

void lock_namer_analyse(struct lock_namer *namer, const struct lock_evidence *evidence)
{
	const struct finding *finding;
	struct lock_name name;

	if (name_directly(namer, evidence, &name))
		return;
	finding = finding_of(namer, evidence);
	if (finding->name.name && evidence->cache)
		vote(consensus_on(namer, evidence, 0), finding);
	if (finding->name.name && evidence->address.value)
		vote(consensus_on(namer, evidence, evidence->address.value), finding);
}

struct lock_name lock_namer_name(struct lock_namer *namer, const struct lock_evidence *evidence)
{
	const char *container = evidence->cache ?: evidence->known;
	const struct finding *own, *others;
	struct lock_name name;

	if (name_directly(namer, evidence, &name))
		return name;
	own = finding_of(namer, evidence);
	others = name_from_other_stacks(namer, evidence);
	if (others && (!own->name.name || refines(others, own)))
		return others->name;
	if (own->name.name)
		return own->name;
	if (container)
		return (struct lock_name){ keep(namer,
						xasprintf("%s+0x%x", container, evidence->offset)),
					   .named_by = "hint" };
	return (struct lock_name){ evidence->address.value
					   ? keep(namer,
						  xasprintf("0x%" PRIx64, evidence->address.value))
					   : "unknown",
				   .named_by = "address" };
}

/* Takes @constraints over. */
static const char *name_by_code(struct lock_namer *namer, struct constraints constraints)
{
	struct lock_match match = {};
	struct static_place place;
	struct lock_path path;

	match.name = statics_name_by_constraints(namer->statics, &constraints, &place, &path);
	if (!match.name)
		member_match_find(namer->catalog, NULL, &constraints, &(struct slab_object){},
				  &match);
	array_free(&constraints.facts);
	return keep(namer, match.name);
}

const char *lock_namer_name_call(struct lock_namer *namer, struct lock_call call)
{
	struct constraints constraints = {};

	stack_dataflow_follow_call(namer->dataflow, call, &constraints);
	return name_by_code(namer, constraints);
}

const char *lock_namer_name_returns(struct lock_namer *namer, const struct lock_call *returns,
				    size_t count)
{
	struct constraints constraints = {};

	stack_dataflow_follow_returns(namer->dataflow, returns, count, &constraints);
	return name_by_code(namer, constraints);
}

const char *lock_namer_name_global(struct lock_namer *namer, struct image *image, struct site site)
{
	struct static_place place;
	struct lock_path path;

	if (!statics_find_site(image, site, &place))
		return NULL;
	return keep(namer, statics_name_by_type(namer->statics, &place, WAIT_ALL_TYPES, &path));
}
