#include "measure/hit_tallies.h"

#include <bpf/bpf.h>
#include <string.h>

#include "symbols/dwarf/source_name.h"

/* One entry of the table, while its keys are being named. */
struct entry {
	struct tallies *tallies;
	const struct hit_group *group;
	const struct hit_tally *tally;
	struct hit_values values;
	struct count_row *row;
};

static struct json_object *name_task(struct entry *entry, const struct count_key *key)
{
	_free_ char *field = xasprintf("%s" COMM_SUFFIX, key->field), *text = NULL;
	const char *comm = json_get_string(entry->values.arguments, field) ?: "?";
	uint64_t ids = record_number(hit_value(&entry->values, key->field));

	if (!(ids & PID_OUTSIDE)) {
		entry->row->pid = ids >> 32;
		entry->row->tid = ids;
	}
	text = xasprintf("%s (%u)", comm, entry->row->tid);
	return json_string(text);
}

static bool is_tracing_code(const char *function)
{
	return str_starts(function, "perf_trace_") || str_starts(function, "__traceiter_");
}

/* A kprobe's stack starts in its own function, and a tracepoint's in the code that records it. */
static struct json_object *name_caller(const struct entry *entry, struct json_object *recorded)
{
	const struct probe *probe = entry->group->items[0];
	_free_ char *name = NULL;

	if (probe->inlined)
		name = symbol_source_name(probe->symbol);
	for (size_t i = !probe->is_tracepoint && json_count(recorded); !name; i++) {
		uint64_t address = record_number(
			json_count(recorded) ? json_object_array_get_idx(recorded, i) : recorded);

		if (!address)
			break;
		name = hit_names_caller(entry->tallies->names, address, (pid_t)entry->tally->pid,
					entry->tally->time_ns);
		if (probe->is_tracepoint && is_tracing_code(name))
			free(take(name));
	}
	return json_string(name);
}

static struct json_object *name_stack(const struct entry *entry, struct json_object *recorded,
				      struct text *text)
{
	struct json_object *stack = json_object_new_array();
	_strings_ struct strings frames = {};
	_array_ ARRAY(uint64_t) addresses = {};

	for (size_t i = 0; i < json_count(recorded); i++)
		array_push(&addresses, record_number(json_object_array_get_idx(recorded, i)));
	array_keep_if(address, &addresses, *address);
	hit_names_stack(entry->tallies->names,
			&(struct hit){ .stack = addresses.items, .stack_depth = addresses.count },
			&frames);
	array_for_each(frame, &frames) {
		json_object_array_add(stack, json_string(*frame));
		text_printf(text, "%s%s", text->length ? "\n" : "", *frame);
	}
	return stack;
}

static struct json_object *name_key(struct entry *entry, const struct count_key *key)
{
	struct json_object *value = hit_value(&entry->values, key->field);
	_text_ struct text text = {};

	if (key->kind == KEY_STACK) {
		value = name_stack(entry, value, &text);
	} else if (key->kind != KEY_ARGUMENT) {
		value = key->kind == KEY_TASK ? name_task(entry, key) : name_caller(entry, value);
		text_add(&text, json_object_get_string(value) ?: "(unknown)");
	} else if (json_object_get(value)) {
		hit_value_format(&entry->group->event, &entry->values, key->field, &text);
	} else {
		text_add(&text, "(unknown)");
	}
	array_push(&entry->row->texts, text_take(&text));
	return value;
}

static void name_row(struct tallies *tallies, const struct hit_tally *tally, struct count_row *row)
{
	const struct hit_tables *tables = hit_program_tables(tallies->program);
	const struct hit_header *header = (const struct hit_header *)(tally + 1);
	struct entry entry = { tallies, &tables->groups.items[header->layout], tally, .row = row };

	hit_values_read(&entry.group->event, header, tables->settings.key_size, hit_names_address,
			tallies->names, &entry.values);
	row->event = map_intern(&tallies->events, entry.group->event.name);
	row->key = tallies->keys->count > 1 ? json_object_new_array() : NULL;
	array_for_each(key, tallies->keys) {
		if (tallies->keys->count > 1)
			json_object_array_add(row->key, name_key(&entry, key));
		else
			row->key = name_key(&entry, key);
	}
	hit_values_free(&entry.values);
}

static void read_table(struct tallies *tallies, bool only_new)
{
	size_t key_size = hit_program_tables(tallies->program)->settings.key_size;
	_free_ struct hit_tally *tally = xcalloc(1, sizeof(*tally) + key_size);
	int map = hit_program_tallies(tallies->program);
	_array_ ARRAY(uint64_t) keys = {};

	for (uint64_t key; !bpf_map_get_next_key(map, keys.count ? &key : NULL, &key);)
		array_push(&keys, key);
	hit_names_update(tallies->names);
	array_for_each(key, &keys) {
		struct count_row *row =
			map_get_or_new(&tallies->rows, key, sizeof(*key), sizeof(*row));

		if ((row->event && only_new) || bpf_map_lookup_elem(map, key, tally))
			continue;
		if (!row->event)
			name_row(tallies, tally, row);
		row->hits = tally->hits;
	}
}

void tallies_read(struct tallies *tallies)
{
	read_table(tallies, true);
}

static void add_row(struct count_rows *rows, struct map *indexes, const struct count_row *row)
{
	_free_ char *text = xasprintf("%s %d %s", row->event, row->no_room,
				      row->key ? json_format(row->key, false) : "");
	size_t *after = map_get_or_new_string(indexes, text, sizeof(*after));

	if (*after) {
		rows->items[*after - 1].hits += row->hits;
		return;
	}
	array_push(rows, *row);
	*after = rows->count;
}

static int compare_rows(const void *left, const void *right)
{
	const struct count_row *a = left, *b = right;
	int order = compare_numbers(b->hits, a->hits) ?: strcmp(a->event, b->event);

	for (size_t i = 0; !order && i < a->texts.count && i < b->texts.count; i++)
		order = strverscmp(a->texts.items[i], b->texts.items[i]);
	return order;
}

void tallies_rows(struct tallies *tallies, struct count_rows *rows)
{
	const struct hit_tables *tables = hit_program_tables(tallies->program);
	_cleanup_(map_free_values) struct map indexes = {};

	read_table(tallies, false);
	map_for_each(entry, &tallies->rows) {
		const struct count_row *row = entry->value;

		if (row->event)
			add_row(rows, &indexes, row);
	}
	array_for_each(group, &tables->groups) {
		bool has_rows =
			map_find(&tallies->events, group->event.name, strlen(group->event.name));
		const char *event = map_intern(&tallies->events, group->event.name);
		uint64_t unkeyed =
			hit_program_counts(tallies->program, group - tables->groups.items).unkeyed;

		if (unkeyed || !has_rows)
			add_row(rows, &indexes,
				&(struct count_row){ event, .hits = unkeyed, .no_room = unkeyed });
	}
	array_sort(rows, compare_rows);
}

void tallies_free(struct tallies *tallies)
{
	map_for_each(entry, &tallies->rows) {
		struct count_row *row = entry->value;

		json_object_put(row->key);
		strings_free(&row->texts);
	}
	map_free_values(&tallies->rows);
	map_free(&tallies->events);
}
