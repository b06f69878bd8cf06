#include "symbols/line_flow.h"

#include "symbols/insn.h"
#include "util/map.h"

struct walk {
	struct image *image;
	struct decoder *decoder;
	const struct mark_list *marks;
	int line;
	bool exact;
	struct {
		ARRAY_OF(struct site);
	} pending;
	struct map visited;
	struct map chosen;
	struct mark_list *starts;
};

static int compare_sites(const void *a, const void *b)
{
	return compare_numbers(site_link(((const struct mark *)a)->site).value,
			       site_link(((const struct mark *)b)->site).value);
}

static int compare_marks(const void *a, const void *b)
{
	return compare_sites(a, b)
		       ?: compare_numbers(((const struct mark *)a)->order,
					  ((const struct mark *)b)->order);
}

static void choose(struct walk *walk, const struct mark *mark)
{
	if (map_add(&walk->chosen, &mark->site, sizeof(mark->site)))
		array_push(walk->starts, *mark);
}

/* Passes the marks at @site from index @from on. Returns whether one of them ends the walk. */
static bool meets_mark(struct walk *walk, struct site site, size_t from)
{
	for (; from < walk->marks->count && site_equal(walk->marks->items[from].site, site);
	     from++) {
		const struct mark *mark = &walk->marks->items[from];

		if (mark->line == walk->line)
			choose(walk, mark);
		if (mark->line == walk->line || walk->exact)
			return true;
	}
	return false;
}

static size_t first_mark_at(const struct walk *walk, struct site site)
{
	struct mark key = { .site = site_add(site, -1) };

	return array_upper_bound(&key, walk->marks->items, walk->marks->count, sizeof(key),
				 compare_sites);
}

/* A jump stays in the function, or goes to its .cold piece or back. Any other is a tail call. */
static bool stays_inside(const struct walk *walk, const struct insn *insn)
{
	const struct symbol *to =
		insn->target.section ? image_symbol_at(walk->image, insn->target) : NULL;

	return to && (!site_equal(to->site, insn->target) || symbol_role(to->name) == ROLE_COLD ||
		      to == image_symbol_at(walk->image, insn->site));
}

static void follow(struct walk *walk, struct site site)
{
	const struct symbol *function = image_symbol_at(walk->image, site);
	struct insn insn;

	if (!function || !decoder_read(walk->decoder, site, &insn))
		return;
	if ((insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH) && stays_inside(walk, &insn))
		array_push(&walk->pending, insn.target);
	if (insn.flow != FLOW_JUMP && insn.flow != FLOW_RETURN && insn.flow != FLOW_TRAP &&
	    site.offset + insn.size < function->site.offset + function->size)
		array_push(&walk->pending, site_add(site, insn.size));
}

static void run(struct walk *walk)
{
	while (walk->pending.count) {
		struct site site = walk->pending.items[--walk->pending.count];

		if (map_add(&walk->visited, &site, sizeof(site)) &&
		    !meets_mark(walk, site, first_mark_at(walk, site)))
			follow(walk, site);
	}
}

/* Code that only a jump table, a jump label or an exception reaches has not been walked into. */
static void choose_where_none_was(struct walk *walk)
{
	_cleanup_(map_free) struct map covered = {};

	array_for_each(start, walk->starts) {
		const struct symbol *function = image_symbol_at(walk->image, start->site);

		if (function)
			map_add(&covered, function->name, symbol_base_length(function->name));
	}
	array_for_each(mark, walk->marks) {
		const struct symbol *function =
			mark->line == walk->line ? image_symbol_at(walk->image, mark->site) : NULL;

		if (function &&
		    map_add(&covered, function->name, symbol_base_length(function->name)))
			choose(walk, mark);
	}
}

void line_flow_starts(struct image *image, struct mark_list *marks, const struct mark_list *entries,
		      int line, bool exact, struct mark_list *starts)
{
	_cleanup_(decoder_freep) struct decoder *decoder = NULL;
	struct walk walk = {
		.image = image, .marks = marks, .line = line, .exact = exact, .starts = starts
	};
	size_t on_line = 0;

	array_sort(marks, compare_marks);
	array_for_each(mark, marks)
		on_line += mark->line == line;
	if (on_line > 1 && !error_ignore(decoder_new(image, &decoder))) {
		walk.decoder = decoder;
		array_for_each(entry, entries)
			array_push(&walk.pending, entry->site);
		for (size_t i = 0; exact && i < marks->count; i++)
			if (marks->items[i].line != line &&
			    !meets_mark(&walk, marks->items[i].site, i + 1))
				follow(&walk, marks->items[i].site);
		run(&walk);
	}
	choose_where_none_was(&walk);
	array_sort(starts, compare_marks);
	array_free(&walk.pending);
	map_free(&walk.visited);
	map_free(&walk.chosen);
}
