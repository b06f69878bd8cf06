/* The page's flame graphs: their data, and the script that draws it. */
#include "util/embed.h"
#include "util/json_text.h"
#include "views/html.h"

EMBED(html_script, "views/html.js");

/* The names that stand above a stack: a lock, a state, a task. */
#define ROOTS 3

struct flames {
	struct json_object *names, *graphs;
	struct map places; /* a name's index in @names */
};

static void push_name(struct flames *flames, struct json_object *line, const char *name)
{
	void **place = map_slot_string(&flames->places, name ?: "unknown");
	size_t next = json_count(flames->names);

	if (!*place) {
		_free_ char *safe = str_printable(name ?: "unknown");

		*place = xmemdup(&next, sizeof(next));
		json_object_array_add(flames->names, json_string(safe));
	}
	json_object_array_add(line, json_object_new_uint64(*(size_t *)*place));
}

/* [nanoseconds, roots, outermost function, ..., innermost function], as indexes of names. */
static void push_line(struct flames *flames, const char *graph, uint64_t ns,
		      const char *const roots[ROOTS], const struct rec_stack *stack)
{
	struct json_object *line;

	if (!ns)
		return;
	line = json_object_new_array();
	json_object_array_add(json_get_array(flames->graphs, graph)
				      ?: json_set_array(flames->graphs, graph),
			      line);
	json_object_array_add(line, json_object_new_uint64(ns));
	for (size_t i = 0; i < ROOTS; i++)
		if (roots[i] || (i == 1 && !stack))
			push_name(flames, line, roots[i]);
	for (size_t i = stack ? stack->count : 0; i--;)
		push_name(flames, line, stack->frames[i].function);
}

static void push_lock(struct flames *flames, const struct rec_lock *lock, bool causes)
{
	const char *const bare[ROOTS] = { lock->id.name };

	array_for_each(path, &lock->paths)
		push_line(flames, "waiters", (*path)->waits.total_ns, bare, (*path)->stack);
	array_for_each(holder, &lock->holders)
		push_line(flames, "holders", (*holder)->waits.total_ns,
			  (const char *[ROOTS]){ lock->id.name, (*holder)->task.comm },
			  (*holder)->stack);
	push_line(flames, "holders", lock_unknown_holder_ns(lock), bare, NULL);
	for (size_t i = 0; causes && i < lock->causes.count; i++) {
		const struct rec_cause *cause = &lock->causes.items[i]->cause;

		push_line(flames, "causes", lock->causes.items[i]->wait_ns,
			  (const char *[ROOTS]){ lock->id.name, rec_state_name(cause->state),
						 cause->task.comm },
			  cause->stack);
	}
}

void html_add_flames(struct text *out, const struct recording *recording)
{
	static const struct {
		const char *id, *title;
	} sections[] = {
		{ "causes", "Why it was held" },
		{ "waiters", "Who waits" },
		{ "holders", "Who holds" },
		{ "elsewhere", "Blocked elsewhere" },
	};
	_json_ struct json_object *data = json_object_new_object();
	struct flames flames = { json_set_array(data, "names"),
				 json_set_object(data, "graphs"),
				 {} };

	array_for_each(lock, &recording->locks)
		push_lock(&flames, *lock, recording->explained_ns);
	array_for_each(other, &recording->other_waits)
		if ((*other)->kind != REC_OTHER_FUTEX)
			push_line(&flames, "elsewhere", (*other)->wait_ns,
				  (const char *[ROOTS]){ rec_other_kind_name((*other)->kind),
							 (*other)->comm },
				  (*other)->stack);
	map_free_values(&flames.places);
	if (!json_count(flames.names))
		return;
	text_add(out,
		 "<div class=\"bar\"><span>Width is wait time. Click a frame to zoom in, and the "
		 "top one to zoom out.</span>"
		 "<input id=\"find\" type=\"search\" placeholder=\"Find a function\"></div>\n"
		 "<div class=\"flames\">\n");
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		if (json_get_array(flames.graphs, sections[i].id))
			text_printf(
				out,
				"<section><h2>%s</h2><div class=\"flame\" id=\"%s\"></div></section>\n",
				sections[i].title, sections[i].id);
	text_add(out, "</div>\n<noscript><p>The flame graphs need JavaScript.</p></noscript>\n"
		      "<script type=\"application/json\" id=\"data\">");
	text_add_json(out, data, false);
	text_printf(out, "</script>\n<script>\n%s</script>\n", html_script);
}
