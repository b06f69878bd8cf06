/* lprobe count */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "cli/output.h"
#include "cli/probing.h"
#include "cli/run.h"
#include "cli/target.h"
#include "measure/hit_tallies.h"
#include "util/interrupt.h"
#include "util/log.h"

#define TICK_MS 250
#define KEYS_MAX 8
#define COLUMN_MAX 40

static const struct option_info count_options[] = {
	{ "by", 0, "KEY,...", "count for each value of an ARG, or for each caller, task or stack" },
	{ "limit", 0, "N", "print only the N rows with the most hits (all)" },
	{ "map-scale", 0, "N",
	  "make the table N times as large, when keys found no room (1 to 64)" },
	{},
};

struct counting {
	struct probing probing;
	struct count_keys keys;
	struct tallies tallies;
	uint64_t limit;
	bool names_programs;
};

static void counting_free(struct counting *counting)
{
	tallies_free(&counting->tallies);
	hit_names_free(counting->tallies.names);
	probing_free(&counting->probing);
	array_for_each(key, &counting->keys) {
		free(key->word);
		free(key->field);
	}
	array_free(&counting->keys);
}

/* What the SPEC calls @word, or else @word itself, as the user would type it. */
static char *argument_text(const struct spec *spec, const char *word)
{
	const struct argument *named =
		array_find(each, &spec->arguments, str_equal(argument_label(each), word))
			?: array_find(each, &spec->arguments, str_equal(each->text, word));
	const char *type = named ? named->meaning ?: named->type : NULL;

	if (!named)
		return xstrdup(strchr(word, '=') ? strchr(word, '=') + 1 : word);
	return xasprintf("%s%s%s%s", named->text, type ? ":" : "", type ?: "",
			 named->user ? "@user" : "");
}

static struct error *add_to_spec(struct spec *spec, const struct count_key *key)
{
	_free_ char *text = argument_text(spec, key->word),
		    *word = xasprintf("%s=%s", key->field, text);
	struct argument *argument;
	struct error *err;

	/* A filter may test what a marker or a tracepoint passes. */
	if (spec->provider && !spec->arguments.count)
		TRY(argument_parse("$params", array_push(&spec->arguments, (struct argument){})));
	argument = array_push(&spec->arguments, (struct argument){});
	err = argument_parse(word, argument);
	if (!err && argument->kind == ARGUMENT_RESULT && !spec->is_return)
		err = error_usage("$retval needs a %%return probe");
	return err ? error_wrap(err, "--by %s", key->word) : NULL;
}

static struct error *parse_keys(struct counting *counting, const struct args *args)
{
	_strings_ struct strings words = {};

	TRY(args_list(args, "by", &words));
	if (words.count > KEYS_MAX)
		return error_usage("--by takes up to %d keys", KEYS_MAX);
	array_for_each(word, &words) {
		const struct count_key *key =
			array_push(&counting->keys,
				   (struct count_key){ str_equal(*word, "task")	    ? KEY_TASK
						       : str_equal(*word, "caller") ? KEY_CALLER
						       : str_equal(*word, "stack")  ? KEY_STACK
										    : KEY_ARGUMENT,
						       xstrdup(*word),
						       xasprintf("by_%zu", counting->keys.count) });

		array_for_each(spec, &counting->probing.specs)
			if (key->kind == KEY_ARGUMENT)
				TRY(add_to_spec(spec, key));
	}
	return NULL;
}

static struct error *prepare(struct counting *counting, const struct args *args)
{
	struct probing *probing = &counting->probing;
	struct hit_request *request = &probing->request;

	request->keys = &counting->keys;
	request->map_scale = 1;
	TRY(args_number(args, "limit", &counting->limit));
	TRY(args_number(args, "map-scale", &request->map_scale));
	if (!request->map_scale || request->map_scale > SESSION_MAP_SCALE_MAX)
		return error_usage("--map-scale is from 1 to %d", SESSION_MAP_SCALE_MAX);
	TRY(probing_parse(probing, args));
	TRY(parse_keys(counting, args));
	TRY(probing_place(probing, args));
	TRY(probing_load_program(probing));
	counting->tallies = (struct tallies){ .program = probing->program,
					      .keys = &counting->keys,
					      .names = hit_names_new(probing->kernel) };
	counting->names_programs = array_any(key, &counting->keys, key->kind == KEY_CALLER) &&
				   array_any(probe, &probing->probes, probe->kind == UPROBE);
	if (counting->names_programs)
		TRY(hit_names_follow_programs(counting->tallies.names, request->tasks,
					      &request->paths));
	return NULL;
}

static void print_json(const struct counting *counting, const struct count_rows *rows,
		       uint64_t lost, uint64_t missed)
{
	_json_ struct json_object *document = json_object_new_object();
	struct json_object *counts = json_set_array(document, "counts");

	array_for_each(row, rows) {
		struct json_object *entry = json_push_object(counts);

		json_set_string(entry, "event", row->event);
		json_object_object_add(entry, "key", json_object_get(row->key));
		json_set_number(entry, "hits", row->hits);
		if (row->texts.count && array_any(key, &counting->keys, key->kind == KEY_TASK)) {
			json_set_number(entry, "pid", row->pid);
			json_set_number(entry, "tid", row->tid);
		}
		if (row->no_room)
			json_set_bool(entry, "no_room", true);
	}
	json_set_number(document, "lost", lost);
	json_set_number(document, "missed", missed);
	output_json(document);
}

/* Column 0 is the event's. A stack is none: it stands below its row. */
static const char *cell(const struct counting *counting, const struct count_row *row, size_t column)
{
	if (column && counting->keys.items[column - 1].kind == KEY_STACK)
		return "";
	if (!row)
		return column ? counting->keys.items[column - 1].word : "EVENT";
	if (!column)
		return str_after(row->event, PROBE_GROUP "/") ?: row->event;
	return row->texts.count ? row->texts.items[column - 1] : row->no_room ? "(no room)" : "";
}

/* With no @row, the heading. */
static void print_row(const struct counting *counting, const struct count_row *row,
		      const int *widths)
{
	_strings_ struct strings frames = {};
	_text_ struct text line = {};

	if (row)
		text_printf(&line, "%12" PRIu64, row->hits);
	else
		text_printf(&line, "%12s", "HITS");
	for (size_t column = 0; column <= counting->keys.count; column++) {
		text_printf(&line, "  %-*s", widths[column], cell(counting, row, column));
		if (row && column && row->texts.count &&
		    counting->keys.items[column - 1].kind == KEY_STACK)
			strings_split(&frames, row->texts.items[column - 1], "\n");
	}
	while (line.data[line.length - 1] == ' ')
		line.data[--line.length] = '\0';
	output_line("%s", line.data);
	array_for_each(frame, &frames)
		output_line("%16s%s", "", *frame);
}

static void print_table(const struct counting *counting, const struct count_rows *rows)
{
	int widths[1 + KEYS_MAX];

	for (size_t column = 0; column <= counting->keys.count; column++) {
		size_t width = strlen(cell(counting, NULL, column));

		array_for_each(row, rows)
			width = MAX(width, strlen(cell(counting, row, column)));
		widths[column] = (int)MIN(width, COLUMN_MAX);
	}
	print_row(counting, NULL, widths);
	array_for_each(row, rows)
		print_row(counting, row, widths);
}

/* The probes and the command go first: only then may a slow reader keep lprobe waiting. */
static void report(struct counting *counting, struct run *run, bool json)
{
	struct probing *probing = &counting->probing;
	struct hit_counts counts = hit_program_counts(probing->program, SIZE_MAX);
	uint64_t hits = 0, missed = hit_program_missed(probing->program);
	_strings_ struct strings warnings = {};
	_array_ struct count_rows rows = {};
	_text_ struct text summary = {};

	tallies_rows(&counting->tallies, &rows);
	probing_find_stale(probing, &warnings);
	probing_free(probing);
	run_end_command(run);
	array_for_each(row, &rows)
		hits += row->hits;
	text_printf(&summary, "%" PRIu64 " hit%s. Lost %" PRIu64 ".", hits, plural(hits),
		    (uint64_t)counts.lost);
	probing_summarise(missed, counts.own, &summary);
	if (counts.unkeyed)
		array_push(
			&warnings,
			xasprintf(
				"the keys of %" PRIu64
				" hits found no room: narrow it with --filter, or raise --map-scale",
				(uint64_t)counts.unkeyed));
	if (counting->limit && rows.count > counting->limit) {
		text_printf(&summary, " Of %zu rows, --limit shows %" PRIu64 ".", rows.count,
			    counting->limit);
		rows.count = counting->limit;
	}
	interrupt_allow();
	if (json)
		print_json(counting, &rows, counts.lost, missed);
	else
		print_table(counting, &rows);
	fflush(stdout);
	log_text(LOG_NOTE, summary.data);
	array_for_each(warning, &warnings)
		log_text(LOG_WARNING, *warning);
}

static struct error *run_count(const struct args *args)
{
	_cleanup_(run_finish) struct run run = {};
	_cleanup_(counting_free) struct counting counting = {};
	bool json = args_flag(args, "json");

	TRY(run_prepare(&run, args));
	TRY(prepare(&counting, args));
	TRY(interrupt_check());
	hit_program_start(counting.probing.program);
	log_note("Counting%s.",
		 run.command || run.duration_ns ? "" : "; Ctrl-C ends it and reports");
	TRY(run_start(&run, json));
	while (run_wait(&run, NULL, 0, TICK_MS)) {
		probing_tick(&counting.probing);
		if (counting.names_programs)
			tallies_read(&counting.tallies);
	}
	hit_program_stop(counting.probing.program);
	probing_tick(&counting.probing);
	report(&counting, &run, json);
	return NULL;
}

COMMAND(count) = {
	.name = "count",
	.rank = 75,
	.summary = "Count hits in the kernel, by argument, caller or task",
	.usage = "[OPTION...] [SPEC...] [-- COMMAND...]",
	.description =
		"Counts the hits of the SPECs, or of the placed probes. The kernel adds them up,\n"
		"so none is lost at any rate. It watches the whole machine, until --duration has\n"
		"passed, COMMAND exits, or Ctrl-C. %SYSTEM:EVENT is a kernel tracepoint.",
	.examples = "lprobe count --duration 10 'vfs_*'\n"
		    "lprobe count --by caller -x libc -p postgres --children malloc\n"
		    "lprobe count --by file,task vfs_write\n"
		    "lprobe count --by '$retval:errno' do_sys_openat2%return",
	.options = { count_options, probing_options, run_options, plan_options, search_options },
	.takes_command = true,
	.run = run_count,
};
