#include "locks/naming/members.h"

#include <inttypes.h>

#include "util/text.h"

#define POINTER_SIZE 8
/* How many members one question may look at: malformed types may hold themselves. */
#define WALK_BUDGET 4096

wait_mask wait_mask_of_type(struct type type)
{
	enum type_kind shape = type_kind(type_strip(type));

	if (shape != TYPE_STRUCT && shape != TYPE_UNION)
		return 0;
	for (int depth = 0; depth < 16; depth++, type = type_target(type)) {
		wait_mask found = WAIT_BIT(wait_type_of_struct(type_name(type))) & WAIT_ALL_TYPES;

		if (found || type_kind(type) == shape)
			return found;
	}
	return 0;
}

bool strides_add(struct strides *strides, uint64_t bytes)
{
	if (!bytes || bytes > UINT32_MAX)
		return false;
	for (size_t i = 0; i < MAX_STRIDES; i++) {
		if (!strides->bytes[i] || strides->bytes[i] == bytes) {
			strides->bytes[i] = bytes;
			return true;
		}
	}
	return false;
}

/* Removes the strides that an index into elements of @size explains, and says if there was one. */
static bool strides_explain(struct strides *strides, uint64_t size)
{
	bool found = false;

	for (size_t i = 0; i < MAX_STRIDES; i++) {
		if (size && strides->bytes[i] && strides->bytes[i] % size == 0) {
			strides->bytes[i] = 0;
			found = true;
		}
	}
	return found;
}

static bool strides_are_explained(struct strides strides)
{
	return !strides.bytes[0] && !strides.bytes[1];
}

static enum type_kind shape_of(struct type type)
{
	return type_kind(type_strip(type));
}

const char *type_tag(struct type type)
{
	const char *name = NULL;

	for (int depth = 0; depth < 16; depth++, type = type_target(type)) {
		enum type_kind kind = type_kind(type);

		if (kind != TYPE_QUALIFIER && type_name(type) && *type_name(type))
			name = type_name(type);
		if (kind != TYPE_TYPEDEF && kind != TYPE_QUALIFIER)
			break;
	}
	return name;
}

bool types_are_alike(struct type a, struct type b)
{
	return shape_of(a) == shape_of(b) && type_size(a) == type_size(b) &&
	       str_equal(type_tag(a), type_tag(b));
}

static bool is_flexible(struct type type, int depth)
{
	if (shape_of(type) == TYPE_ARRAY)
		return !type_length(type) && type_size(type_target(type_strip(type)));
	return type_is_aggregate(type) && depth <= 4 &&
	       is_flexible(type_of_last_member(type), depth + 1);
}

bool layout_is_flexible(struct type type)
{
	return is_flexible(type, 0);
}

/* A walk over everything that covers one offset: in a union, that is several things. */
struct walk {
	/* Returns whether to look inside. @offset is from the start of the last step. */
	bool (*visit)(struct walk *walk, struct type type, int64_t offset, struct strides strides);
	struct lock_path path;
	size_t budget;
};

#define WALK(function)                                     \
	{                                                  \
		.visit = (function), .budget = WALK_BUDGET \
	}

static void walk_into(struct walk *walk, struct path_step step, int64_t offset,
		      struct strides strides);

static void walk_elements(struct walk *walk, struct type array, int64_t offset,
			  struct strides strides)
{
	struct path_step step = { .type = type_target(type_strip(array)), .element = true };
	uint64_t size = type_size(step.type), length = type_length(array);

	if (!size || size > INT32_MAX || (length && offset / size >= length))
		return;
	step.flexible = !length;
	step.index = strides_explain(&strides, size) ? -1 : (int64_t)(offset / size);
	walk_into(walk, step, (int64_t)(offset % size), strides);
}

static void walk_members(struct walk *walk, struct type type, int64_t offset,
			 struct strides strides)
{
	_array_ struct member_list members = {};
	bool is_union = shape_of(type) == TYPE_UNION;

	type_members(type, &members);
	array_for_each(member, &members) {
		const struct member *next = member + 1;
		bool last = next == members.items + members.count;
		int64_t start = (int64_t)(member->bit_offset / 8);

		if (offset < start)
			continue;
		/* Spares asking for the size of each member before the right one. */
		if (!is_union && !last && next->bit_offset > member->bit_offset &&
		    (int64_t)(next->bit_offset / 8) <= offset && !member->bit_size)
			continue;
		if ((uint64_t)(offset - start) < type_size(member->type) ||
		    ((last || is_union) && layout_is_flexible(member->type)))
			walk_into(
				walk,
				(struct path_step){ .type = member->type, .member = member->name },
				offset - start, strides);
	}
}

static void walk_into(struct walk *walk, struct path_step step, int64_t offset,
		      struct strides strides)
{
	if (walk->path.count == PATH_MAX_STEPS || !walk->budget || offset < 0)
		return;
	walk->budget--;
	step.start = -offset;
	walk->path.steps[walk->path.count++] = step;
	if (walk->visit(walk, step.type, offset, strides)) {
		if (shape_of(step.type) == TYPE_ARRAY)
			walk_elements(walk, step.type, offset, strides);
		else if (type_is_aggregate(step.type))
			walk_members(walk, step.type, offset, strides);
	}
	walk->path.count--;
}

/* An index may also step through an array of @type itself, which its pointer does not show. */
static void walk_type(struct walk *walk, struct type type, int64_t offset, struct strides strides)
{
	uint64_t size = type_size(type);

	if (shape_of(type) != TYPE_ARRAY && !strides_are_explained(strides) &&
	    !layout_is_flexible(type) && strides_explain(&strides, size))
		offset = (offset % (int64_t)size + (int64_t)size) % (int64_t)size;
	walk_into(walk, (struct path_step){ .type = type }, offset, strides);
}

struct lock_search {
	struct walk walk;
	wait_mask kinds;
	struct lock_path *found;
	size_t matches;
};

static bool visit_for_lock(struct walk *walk, struct type type, int64_t offset,
			   struct strides strides)
{
	struct lock_search *search = (struct lock_search *)walk;
	struct lock_path path;
	size_t outermost = 0;

	if (offset || !strides_are_explained(strides) || !(wait_mask_of_type(type) & search->kinds))
		return true;
	path = walk->path;
	while (!(path.kind = wait_mask_of_type(path.steps[outermost].type)))
		outermost++;
	path.inner = !(path.kind & search->kinds);
	path.count = outermost + 1;
	if (!search->matches++)
		*search->found = path;
	return false;
}

bool layout_find_lock(struct type type, int64_t offset, struct strides strides, wait_mask kinds,
		      struct lock_path *path)
{
	struct lock_search search = { WALK(visit_for_lock), .kinds = kinds, .found = path };

	walk_type(&search.walk, type, offset, strides);
	return search.matches == 1;
}

static char *format_steps(const struct lock_path *path, size_t first, const char *head)
{
	struct text name = {};

	text_add(&name, head);
	for (const struct path_step *step = &path->steps[first + 1];
	     step < path->steps + path->count; step++) {
		if (step->element && step->index < 0)
			text_add(&name, "[*]");
		else if (step->element)
			text_printf(&name, "[%" PRId64 "]", step->index);
		/* The source indexes a std::array itself. */
		else if (step->member && *step->member && !str_equal(step->member, "_M_elems"))
			text_printf(&name, ".%s", step->member);
	}
	return text_take(&name);
}

char *lock_path_in_variable(const struct lock_path *path, const char *variable)
{
	return format_steps(path, 0, variable);
}

char *lock_path_in_object(const struct lock_path *path)
{
	const struct path_step *head = NULL;

	for (const struct path_step *step = &path->steps[path->count - 1]; step-- > path->steps;) {
		if (!type_is_aggregate(step->type) || !type_tag(step->type))
			continue;
		head = step;
		if (step->flexible || type_size(step->type) >= OBJECT_MIN_SIZE)
			break;
	}
	return head ? format_steps(path, head - path->steps, type_tag(head->type)) : NULL;
}

bool lock_path_crosses(const struct lock_path *path, struct type type, int64_t start)
{
	for (size_t i = 0; i < path->count; i++)
		if (path->steps[i].start == start && types_are_alike(path->steps[i].type, type))
			return true;
	return false;
}

struct pointee_search {
	struct walk walk;
	struct type pointee;
	struct lock_path *path;
	bool found, uncertain;
};

static bool visit_for_pointee(struct walk *walk, struct type type, int64_t offset,
			      struct strides strides)
{
	struct pointee_search *search = (struct pointee_search *)walk;
	struct type pointee;

	if (shape_of(type) != TYPE_POINTER || offset || !strides_are_explained(strides))
		return true;
	pointee = type_target(type_strip(type));
	if (search->found && !types_are_alike(pointee, search->pointee))
		search->uncertain = true;
	search->pointee = pointee;
	search->found = true;
	if (search->path)
		*search->path = walk->path;
	return false;
}

bool layout_find_pointer(struct type type, int64_t offset, struct lock_path *path)
{
	struct pointee_search search = { WALK(visit_for_pointee), .path = path };

	walk_type(&search.walk, type, offset, (struct strides){});
	return search.found && !search.uncertain;
}

bool layout_find_pointee(struct type type, int64_t offset, struct strides strides,
			 struct type *pointee)
{
	struct pointee_search search = { .walk = WALK(visit_for_pointee) };

	walk_type(&search.walk, type, offset, strides);
	*pointee = search.pointee;
	return search.found && !search.uncertain;
}

struct part_search {
	struct walk walk;
	struct type part;
	uint32_t size;
	bool as_pointer, found;
};

static bool visit_for_part(struct walk *walk, struct type type, int64_t offset,
			   _unused_ struct strides strides)
{
	struct part_search *search = (struct part_search *)walk;

	search->found |= !offset && types_are_alike(type, search->part);
	return !search->found;
}

bool layout_contains(struct type type, int64_t offset, struct type part)
{
	struct part_search search = { WALK(visit_for_part), .part = part };

	walk_type(&search.walk, type, offset, (struct strides){});
	return search.found;
}

static void find_parts(struct type type, int64_t offset, struct type part, size_t *budget,
		       struct part_offsets *offsets)
{
	_array_ struct member_list members = {};

	if (!*budget || type_size(type) < type_size(part))
		return;
	--*budget;
	if (types_are_alike(type, part))
		array_push(offsets, offset);
	else if (shape_of(type) == TYPE_ARRAY)
		find_parts(type_target(type_strip(type)), offset, part, budget, offsets);
	else if (type_is_aggregate(type))
		type_members(type, &members);
	array_for_each(member, &members)
		find_parts(member->type, offset + (int64_t)(member->bit_offset / 8), part, budget,
			   offsets);
}

void layout_find_parts(struct type type, struct type part, struct part_offsets *offsets)
{
	size_t budget = WALK_BUDGET;

	find_parts(type, 0, part, &budget, offsets);
}

/* Compilers narrow an access to test a bit, and widen one to cover neighbouring small members. */
static bool visit_for_access(struct walk *walk, struct type type, int64_t offset,
			     _unused_ struct strides strides)
{
	struct part_search *search = (struct part_search *)walk;
	enum type_kind shape = shape_of(type);

	if (shape == TYPE_ARRAY || type_is_aggregate(type))
		return !search->found;
	if (search->as_pointer)
		search->found |= !offset && type_size(type) == POINTER_SIZE;
	else if (shape == TYPE_POINTER)
		search->found |= !offset && (search->size >= POINTER_SIZE || search->size == 1);
	else
		search->found = true;
	return false;
}

bool layout_allows_access(struct type type, int64_t offset, uint32_t size, bool as_pointer)
{
	struct part_search search = { WALK(visit_for_access), .size = size,
				      .as_pointer = as_pointer };

	walk_type(&search.walk, type, offset, (struct strides){});
	return search.found;
}
