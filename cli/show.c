#include "cli/show.h"

#include <unistd.h>

#include "cli/output.h"
#include "recording/cost.h"
#include "recording/file.h"
#include "util/file.h"
#include "util/interrupt.h"
#include "util/log.h"

#define TABLE_ROWS 10

const struct option_info show_options[] = {
	{ "by", 0, "KEY", GROUP_BY_HELP },
	{ "sort", 0, "KEY", "wait, waits, max, avg, p50, p99 or name" },
	{ "limit", 0, "N", "show N rows; 0 shows all (a table's default is 10)" },
	{ "hist", 0, NULL, "show a histogram beneath each row" },
	{ "stack", 0, NULL, "show whole stacks" },
	{ "format", 0, "FORMAT", "table, json, csv, folded, html, trace or prometheus" },
	{ "output", 'o', "FILE", "also save the recording (compressed if FILE ends in .gz)" },
	{},
};

struct error *show_check_writable(const char *path)
{
	return *path ? file_check_writable(path)
		     : error_usage("the name of the file to write is empty");
}

bool show_wants_colour(void)
{
	const char *refusal = getenv("NO_COLOR");

	return isatty(STDOUT_FILENO) && !(refusal && *refusal) &&
	       !str_equal(getenv("TERM"), "dumb");
}

/* Other words for the same keys, perf's among them. */
static struct error *read_sort(const struct args *args, int *sort)
{
	static const struct {
		const char *word;
		enum row_order sort;
	} synonyms[] = {
		{ "total", SORT_BY_WAIT },	{ "wait_total", SORT_BY_WAIT },
		{ "wait_ns", SORT_BY_WAIT },	{ "count", SORT_BY_WAITS },
		{ "contended", SORT_BY_WAITS }, { "wait_max", SORT_BY_MAX },
		{ "max_ns", SORT_BY_MAX },	{ "avg_wait", SORT_BY_AVG },
	};

	for (size_t i = 0; i < ARRAY_SIZE(synonyms); i++) {
		if (str_equal(args_value(args, "sort"), synonyms[i].word)) {
			*sort = synonyms[i].sort;
			return NULL;
		}
	}
	return args_choice(args, "sort", row_order_names, sort);
}

struct error *show_prepare(struct show *show, const struct args *args)
{
	int format = args_flag(args, "json") ? VIEW_JSON : VIEW_TABLE, by = 0, sort = 0;
	const char *output = args_value(args, "output");
	uint64_t limit;

	TRY(args_choice(args, "format", view_format_names, &format));
	if (args_flag(args, "json") && format != VIEW_JSON)
		return error_usage("--json and --format %s ask for different things",
				   view_format_names[format]);
	if (str_equal(output, "-")) {
		if (args_flag(args, "format") && format != VIEW_JSON)
			return error_usage("-o - and --format %s both want standard output",
					   view_format_names[format]);
		format = VIEW_JSON;
	}
	limit = format == VIEW_TABLE ? TABLE_ROWS : 0;
	TRY(args_choice(args, "by", group_by_names, &by));
	TRY(read_sort(args, &sort));
	TRY(args_number(args, "limit", &limit));
	show->view = (struct view){
		.format = format,
		.by = by,
		.sort = sort,
		.limit = limit,
		.histograms = args_flag(args, "hist"),
		.stacks = args_flag(args, "stack"),
		.colour = format == VIEW_TABLE && show_wants_colour(),
	};
	show->saves_to_stdout = str_equal(output, "-");
	show->output = show->saves_to_stdout ? NULL : output;
	return show->output ? show_check_writable(output) : NULL;
}

bool show_is_table(const struct show *show)
{
	return show->view.format == VIEW_TABLE;
}

/* Other programs have other limits, so --json prints it all the same. */
static void warn_if_unreadable(const struct text *json)
{
	_cleanup_(error_freep) struct error *err = recording_check_limits(json);

	if (err)
		log_warning("lprobe could not read this JSON back: %s", err->message);
}

/* For the formats that have no place to say it. */
static void warn_of_gaps(const struct recording *recording)
{
	uint64_t sampled = recording_sampled_waits(recording);

	array_for_each(loss, &recording->losses)
		log_warning("%llu %s%s%s", (unsigned long long)loss->count,
			    loss->what ?: "were lost", loss->hint ? ": " : "", loss->hint ?: "");
	if (recording->deadlocks.count)
		log_warning("there is a DEADLOCK, which the table and JSON show");
	if (sampled)
		log_warning("the callers of %llu waits are estimates: --budget 0 takes every stack",
			    (unsigned long long)sampled);
}

struct error *show_recording(const struct show *show, const struct recording *recording)
{
	_text_ struct text text = {};
	struct error *err;

	interrupt_take(); /* one that came so far asked for this report, not for less of it */
	err = show->output ? recording_save(recording, show->output) : NULL;
	if (show->saves_to_stdout) {
		err = recording_format(recording, &text);
		if (err)
			return error_wrap(err, "the recording is not written");
	} else {
		view_render(recording, &show->view, &text);
	}
	output_text(text_string(&text));
	if (show->view.format == VIEW_JSON && !show->saves_to_stdout)
		warn_if_unreadable(&text);
	if (show->view.format == VIEW_CSV || show->view.format == VIEW_FOLDED)
		warn_of_gaps(recording);
	return err;
}
