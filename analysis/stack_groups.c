#include "analysis/stack_groups.h"

/* Paths that adjoin, and have their first @depth functions in common. */
struct branch {
	const struct call_path *first, *end;
	size_t depth;
};

static uintptr_t function_at(const struct call_path *path, size_t depth)
{
	return depth < path->functions.count ? path->functions.items[depth] : 0;
}

static int compare_paths(const void *a, const void *b)
{
	size_t depth = 0;

	while (function_at(a, depth) && function_at(a, depth) == function_at(b, depth))
		depth++;
	return compare_numbers(function_at(a, depth), function_at(b, depth));
}

static struct stack_group group_of(struct branch branch)
{
	struct stack_group group = { branch.first, branch.depth, 0 };

	for (const struct call_path *path = branch.first; path < branch.end; path++) {
		group.ns += path->ns;
		if (path->ns > group.example->ns)
			group.example = path;
	}
	return group;
}

/* The child of @parent that starts at @first. For the paths that end, it is no deeper. */
static struct branch child_at(struct branch parent, const struct call_path *first)
{
	uintptr_t function = function_at(first, parent.depth);
	struct branch child = { first, first, parent.depth + !!function };

	while (child.end < parent.end && function_at(child.end, parent.depth) == function)
		child.end++;
	return child;
}

/* The deepest part of @branch that has at least @least_ns, which is over half of it. */
static struct branch deepest_with(struct branch branch, uint64_t least_ns)
{
	for (const struct call_path *next = branch.first; next < branch.end;) {
		struct branch child = child_at(branch, next);

		next = child.end;
		if (child.depth > branch.depth && group_of(child).ns >= least_ns) {
			branch = child;
			next = child.first;
		}
	}
	return branch;
}

struct branches {
	ARRAY_OF(struct branch);
};

static void push_branch(struct branches *branches, struct branch branch)
{
	if (branch.first < branch.end)
		array_push(branches, branch);
}

void stack_groups_make(struct call_paths *paths, bool by_callers, struct stack_groups *groups)
{
	_array_ struct branches left = {};

	array_sort(paths, compare_paths);
	if (paths->count)
		push_branch(&left, (struct branch){ paths->items, paths->items + paths->count, 0 });
	while (left.count) {
		struct branch all = left.items[--left.count];
		uint64_t ns = group_of(all).ns;
		struct branch most = by_callers ? deepest_with(all, ns - ns / 4) : all;
		struct stack_group group = group_of(most);

		if (by_callers && most.depth > group.example->generic) {
			array_push(groups, group);
			push_branch(&left, (struct branch){ all.first, most.first, all.depth });
			push_branch(&left, (struct branch){ most.end, all.end, all.depth });
			continue;
		}
		for (const struct call_path *next = all.first; next < all.end;) {
			struct branch child = child_at(all, next);

			next = child.end;
			if (child.depth > all.depth)
				push_branch(&left, child);
			else
				array_push(groups, group_of(child));
		}
	}
}

void call_paths_free(struct call_paths *paths)
{
	array_for_each(path, paths)
		array_free(&path->functions);
	array_free(paths);
}
