#include "locks/naming/member_match.h"

#include <ctype.h>
#include <string.h>

/* A struct that is found by its shape must explain this much more than the lock itself. */
#define SUPPORT_NEEDED 4
#define SUPPORT_OF_TYPE 3
/* Caches round their objects' sizes up to as much as a cache line. */
#define SIZE_SLACK 64
/* Smaller structs, like a list's link, are in nearly everything. */
#define NEIGHBOUR_MIN_SIZE 32

static void member_match_free(struct lock_match *match)
{
	free(match->name);
	*match = (struct lock_match){};
}

static bool path_is_final(const struct lock_path *path)
{
	for (size_t i = 0; i + 1 < path->count; i++)
		if (path->steps[i].flexible || (type_is_aggregate(path->steps[i].type) &&
						type_size(path->steps[i].type) >= OBJECT_MIN_SIZE))
			return true;
	return false;
}

bool member_match_is_final(const struct lock_match *match)
{
	return match->name && path_is_final(&match->path);
}

static bool encloses(const struct lock_path *outer, const struct lock_path *inner)
{
	const struct path_step *head = inner->steps;

	while (!type_is_aggregate(head->type)) /* an array; the last step is a struct */
		head++;
	return lock_path_crosses(outer, head->type, head->start);
}

/* Of two answers of which one lies inside the other, @outer_wins says which to keep. */
static void offer(struct lock_match *match, const struct lock_path *path, bool outer_wins)
{
	_free_ char *name = lock_path_in_object(path);
	bool is_outer, is_inner;

	if (!name || match->ambiguous || str_equal(name, match->name))
		return;
	is_outer = match->name && encloses(path, &match->path);
	is_inner = match->name && encloses(&match->path, path);
	if (match->name && !is_outer && !is_inner) {
		member_match_free(match);
		match->ambiguous = true;
	} else if (!match->name || (outer_wins ? !is_inner : !is_outer)) {
		free(match->name);
		match->name = take(name);
		match->path = *path;
	}
}

static bool is_indexed(const struct fact *fact)
{
	return fact->strides.bytes[0];
}

static bool fits_in_slab(const struct fact *fact, const struct slab_object *slab)
{
	int64_t start = slab->offset + fact->offset;

	/* The end of a task_struct is allocated only as far as the processor needs it. */
	return !slab->size || is_indexed(fact) || (!start && !slab->general) ||
	       (start >= 0 && start + type_size(fact->type) <= slab->size);
}

/* Every type is true of the memory, so the outermost says the most. */
static void judge_by_types(const struct constraints *constraints, const struct slab_object *slab,
			   struct lock_match *match)
{
	struct lock_path path;

	array_for_each(fact, &constraints->facts)
		if (fact->kind == FACT_TYPE && fits_in_slab(fact, slab) &&
		    layout_find_lock(fact->type, -fact->offset, fact->strides, constraints->kinds,
				     &path))
			offer(match, &path, true);
}

/* Types that hold the lock, or are it, fit wherever such a lock is. */
static int support_of(const struct fact *fact, const struct lock_path *path)
{
	const struct path_step *lock = &path->steps[path->count - 1];

	if (fact->offset >= lock->start &&
	    fact->offset < lock->start + (int64_t)type_size(lock->type))
		return fact->kind == FACT_TYPE && type_size(fact->type) > type_size(lock->type);
	if (fact->kind == FACT_TYPE)
		return type_size(fact->type) >= OBJECT_MIN_SIZE ? SUPPORT_NEEDED
		       : type_is_aggregate(fact->type)		? SUPPORT_OF_TYPE
								: 1;
	return 1;
}

/* Only a sleeping lock's own functions take its wait_lock, and they have its type. */
static bool sees_outer_lock(const struct lock_path *path, const struct constraints *constraints)
{
	const struct path_step *lock = &path->steps[path->count - 1];

	array_for_each(fact, &constraints->facts)
		if (fact->kind == FACT_TYPE && fact->offset == lock->start &&
		    wait_mask_of_type(fact->type) == path->kind)
			return true;
	return !constraints->facts.count || constraints->kinds == WAIT_BIT(WAIT_RTMUTEX);
}

/* How much of what the code does the path's struct explains; -1 if something contradicts it. */
static int support_for(const struct lock_path *path, const struct constraints *constraints)
{
	const struct path_step *whole = path->steps;
	int support = 0;

	if (path->inner && !sees_outer_lock(path, constraints))
		return -1;
	array_for_each(fact, &constraints->facts) {
		int64_t offset = fact->offset - whole->start;

		if (is_indexed(fact) || (fact->kind != FACT_TYPE && fact->kind != FACT_ACCESS))
			continue;
		if (fact->kind == FACT_TYPE ? !layout_contains(whole->type, offset, fact->type)
					    : !layout_allows_access(whole->type, offset, fact->size,
								    fact->as_pointer))
			return -1;
		support += support_of(fact, path);
	}
	return support;
}

/* kmalloc's sizes are the powers of two, 96 and 192. */
static uint32_t next_smaller_general_size(uint32_t size)
{
	switch (size) {
	case 96:
		return 64;
	case 128:
		return 96;
	case 192:
		return 128;
	case 256:
		return 192;
	default:
		return size / 2;
	}
}

static bool could_fill(struct shape shape, const struct slab_object *slab)
{
	if (shape.size > slab->size)
		return false;
	return shape.flexible || (slab->general ? shape.size > next_smaller_general_size(slab->size)
						: shape.size + SIZE_SLACK > slab->size);
}

static void split_into_words(const char *name, struct strings *words)
{
	_free_ char *lower = xstrdup(name);

	for (char *letter = lower; *letter; letter++)
		*letter = isalnum((unsigned char)*letter) ? (char)tolower((unsigned char)*letter)
							  : ' ';
	strings_split(words, lower, " ");
}

/* As shmem_inode_cache does shmem_inode_info, and UNIX-STREAM unix_sock. */
static bool cache_resembles(const char *cache, struct type type)
{
	_strings_ struct strings cache_words = {}, type_words = {};

	split_into_words(cache, &cache_words);
	split_into_words(type_tag(type) ?: "", &type_words);
	return cache_words.count && type_words.count &&
	       str_equal(cache_words.items[0], type_words.items[0]);
}

/*
 * A search tries every struct in every position. The true one is among those that nothing
 * contradicts, so what they all have in common is true: the innermost answer. It counts only if
 * something confirms it, since the true one may be missing, as one with private data behind it is.
 */
struct shape_search {
	const struct constraints *constraints;
	struct lock_match *match;
	bool confirmed;
};

static void try_path(struct shape_search *search, const struct lock_path *path, int head_start)
{
	int support = search->match->ambiguous ? -1 : support_for(path, search->constraints);

	if (support < 0)
		return;
	offer(search->match, path, false);
	search->confirmed |= head_start + support >= SUPPORT_NEEDED;
}

static void try_shape(struct shape_search *search, struct type type, int64_t lock_offset)
{
	struct lock_path path;

	if (!search->match->ambiguous && layout_find_lock(type, lock_offset, (struct strides){},
							  search->constraints->kinds, &path))
		try_path(search, &path, 0);
}

static int support_of_size(struct shape shape, const struct slab_object *slab)
{
	if (slab->general || shape.size != slab->size)
		return 1;
	return slab->dedicated ? SUPPORT_NEEDED : 2;
}

/*
 * The structs that have such a lock at @offset and, unless @slab is NULL, fill its object. Finding
 * them takes long, and every stack that leads to the lock asks for the same.
 */
static const struct shape_list *shapes_with_lock(struct catalog *catalog,
						 const struct shape_list *shapes, int64_t offset,
						 wait_mask kinds, const struct slab_object *slab)
{
	uint64_t key[] = { (uintptr_t)shapes, offset, kinds, slab ? slab->size : UINT64_MAX,
			   slab && slab->general };
	struct shape_list *found;
	struct lock_path path;

	if (!catalog_keep_shapes(catalog, key, sizeof(key), &found))
		return found;
	array_for_each(shape, shapes)
		if (((uint64_t)offset < shape->size || shape->flexible) &&
		    (!slab || could_fill(*shape, slab)) &&
		    layout_find_lock(shape->type, offset, (struct strides){}, kinds, &path))
			array_push(found, *shape)->path = xmemdup(&path, sizeof(path));
	return found;
}

/* The struct starts @offset bytes before the lock and, unless @slab is NULL, fills its object. */
static void judge_by_start(struct catalog *catalog, const struct shape_list *shapes, int64_t offset,
			   const struct constraints *constraints, const struct slab_object *slab,
			   struct lock_match *match)
{
	struct shape_search search = { constraints, .match = match };

	shapes = shapes_with_lock(catalog, shapes, offset, constraints->kinds, slab);
	array_for_each(shape, shapes)
		try_path(&search, shape->path, slab ? support_of_size(*shape, slab) : 0);
	if (!search.confirmed)
		member_match_free(match);
}

/* A `void *` was assigned to a variable that DWARF lists, but does not place. */
static void judge_by_candidates(const struct constraints *constraints, const struct fact *origin,
				struct lock_match *match)
{
	struct shape_search search = { constraints, .match = match };

	array_for_each(fact, &constraints->facts)
		if (fact->kind == FACT_CANDIDATE && fact->offset == origin->offset)
			try_shape(&search, fact->type, -fact->offset);
	if (!search.confirmed)
		member_match_free(match);
}

/* The struct embeds @part, from which container_of() or a cast led to the lock. */
static void judge_by_part(const struct shape_list *shapes, const struct fact *part,
			  const struct constraints *constraints, const struct slab_object *slab,
			  struct lock_match *match)
{
	struct shape_search search = { constraints, .match = match };
	uint64_t least = type_size(part->type);

	array_for_each(shape, shapes) {
		_array_ struct part_offsets offsets = {};

		if (shape->size > least && (!slab->size || shape->size <= slab->size) &&
		    !match->ambiguous)
			layout_find_parts(shape->type, part->type, &offsets);
		array_for_each(offset, &offsets)
			try_shape(&search, shape->type, *offset - part->offset);
	}
	if (!search.confirmed)
		member_match_free(match);
}

/* The largest struct that is known to lie beside the lock. */
static const struct fact *find_neighbour(const struct constraints *constraints)
{
	const struct fact *largest = NULL;

	array_for_each(fact, &constraints->facts) {
		uint64_t size = fact->kind == FACT_TYPE ? type_size(fact->type) : 0;

		if (size >= NEIGHBOUR_MIN_SIZE && type_is_aggregate(fact->type) &&
		    !is_indexed(fact) && (fact->offset > 0 || fact->offset + (int64_t)size <= 0) &&
		    (!largest || size > type_size(largest->type)))
			largest = fact;
	}
	return largest;
}

/* An array of bare locks has no struct of its own, and is called after the pointer to it. */
static void judge_by_pointer(const struct constraints *constraints, struct lock_match *match)
{
	array_for_each(fact, &constraints->facts) {
		_free_ char *pointer = NULL;
		struct lock_path path;

		if (fact->kind != FACT_LOCK_POINTER || !fact->size || fact->offset % fact->size ||
		    fact->strides.bytes[1] || fact->strides.bytes[0] != fact->size ||
		    !layout_find_pointer(fact->type, fact->holder_offset, &path))
			continue;
		pointer = fact->variable.name && path.count == 1 ? xstrdup(fact->variable.name)
								 : lock_path_in_object(&path);
		if (pointer) {
			*match = (struct lock_match){ .name = xasprintf("%s[*]", pointer) };
			return;
		}
	}
}

/* A cache that one type has to itself is named after it, and has its size. */
static void judge_by_cache(struct catalog *catalog, const struct shape_list *shapes,
			   const struct constraints *constraints, const struct slab_object *slab,
			   struct lock_match *match)
{
	shapes = shapes_with_lock(catalog, shapes, slab->offset, constraints->kinds, slab);
	array_for_each(shape, shapes)
		if (cache_resembles(slab->cache, shape->type) &&
		    support_for(shape->path, constraints) >= 0)
			offer(match, shape->path, false);
}

static bool some_struct_agrees(struct catalog *catalog, const struct shape_list *shapes,
			       const struct constraints *constraints,
			       const struct slab_object *slab, const struct lock_match *match)
{
	const struct path_step *head = match->path.steps;

	if (head->start == -(int64_t)slab->offset &&
	    type_size(head->type) + SIZE_SLACK > slab->size)
		return true;
	shapes = shapes_with_lock(catalog, shapes, slab->offset, constraints->kinds, slab);
	return array_any(shape, shapes, encloses(shape->path, &match->path));
}

/* The outermost frame's: it is the last to be added. */
static const struct fact *find_origin(const struct constraints *constraints)
{
	const struct fact *origin = NULL;

	array_for_each(fact, &constraints->facts)
		if (fact->kind == FACT_ORIGIN)
			origin = fact;
	return origin;
}

static bool starts_a_struct(const struct constraints *constraints, const struct fact *origin)
{
	array_for_each(fact, &constraints->facts)
		if (fact->kind == FACT_OPAQUE && fact->offset == origin->offset)
			return origin->offset <= 0;
	return false;
}

/* Takes over @other if it says more than @match and agrees with it. */
static void improve(struct lock_match *match, struct lock_match *other)
{
	if (other->name && (!match->name || encloses(&other->path, &match->path))) {
		member_match_free(match);
		*match = *other;
		other->name = NULL;
	}
	member_match_free(other);
}

static void judge_by_shape(struct catalog *catalog, const struct constraints *constraints,
			   const struct slab_object *slab, struct lock_match *match)
{
	const struct fact *origin = find_origin(constraints),
			  *neighbour = find_neighbour(constraints);
	const struct shape_list *shapes =
		origin ? catalog_shapes_of(catalog, origin->in_function) : NULL;
	struct lock_match other = {};

	if (!shapes)
		return;
	if (slab->size) {
		judge_by_start(catalog, shapes, slab->offset, constraints, slab, &other);
		improve(match, &other);
	}
	if (!member_match_is_final(match) && starts_a_struct(constraints, origin)) {
		judge_by_start(catalog, shapes, -origin->offset, constraints, NULL, &other);
		improve(match, &other);
	}
	if (!match->name && starts_a_struct(constraints, origin)) {
		judge_by_candidates(constraints, origin, &other);
		improve(match, &other);
	}
	if (!match->name && neighbour) {
		judge_by_part(shapes, neighbour, constraints, slab, &other);
		improve(match, &other);
	}
}

static void judge_in_cache(struct catalog *catalog, const struct btf *btf,
			   const struct constraints *constraints, const struct slab_object *slab,
			   struct lock_match *match)
{
	const struct fact *origin = find_origin(constraints);
	const struct shape_list *shapes =
		origin ? catalog_shapes_of(catalog, origin->in_function) : NULL;
	struct lock_match other = {};

	shapes = shapes ?: catalog_shapes(catalog, btf);
	if (!member_match_is_final(match) && slab->dedicated) {
		judge_by_cache(catalog, shapes, constraints, slab, &other);
		improve(match, &other);
	}
	if (!member_match_is_final(match) && !match->ambiguous)
		judge_by_shape(catalog, constraints, slab, match);
	match->fills_slab =
		match->name && some_struct_agrees(catalog, shapes, constraints, slab, match);
}

void member_match_find(struct catalog *catalog, const struct btf *btf,
		       const struct constraints *constraints, const struct slab_object *slab,
		       struct lock_match *match)
{
	judge_by_types(constraints, slab, match);
	if (slab->size && !slab->general)
		judge_in_cache(catalog, btf, constraints, slab, match);
	else if (!member_match_is_final(match) && !match->ambiguous)
		judge_by_shape(catalog, constraints, slab, match);
	if (!match->name && !match->ambiguous)
		judge_by_pointer(constraints, match);
}
