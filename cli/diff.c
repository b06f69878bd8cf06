/* lprobe diff */
#include "recording/diff.h"

#include "cli/saved.h"
#include "cli/show.h"

static const struct option_info diff_options[] = {
	{ "fail-over", 0, "PERCENT", "exit with status 1 if waiting grew by more than this" },
	{ "noise", 0, "TIME", "let growth of less than this a second pass: 1ms" },
	{ "by", 0, "KEY", GROUP_BY_HELP },
	{ "limit", 0, "N", "show N rows each way; 0 shows all (a table's default is 10)" },
	{ "format", 0, "FORMAT", "table, json or csv" },
	{},
};

/* In an older recording, that there are no such rows says nothing. */
static bool predates(const struct recording *recording, enum group_by by)
{
	_rows_ struct rows rows = {};

	if (by < GROUP_BY_CAUSE || recording->tasks_sampled)
		return false;
	if (by == GROUP_BY_OTHER)
		return true;
	rows_collect(&rows, recording, NULL, rows_key(by, false));
	return recording->total.count &&
	       (by == GROUP_BY_CAUSE ? !recording->explained_ns : !rows.count);
}

static struct error *load_side(const struct args *args, size_t index, enum group_by by,
			       struct recording **recording)
{
	TRY(saved_load(args, args->words.items[index], by, recording));
	if (!(*recording)->origin.duration_ns)
		return error_failed("%s lasted no time, so it has no figures per second",
				    args->words.items[index]);
	if (predates(*recording, by))
		return error_hint(error_new(ERROR_UNSUPPORTED, "%s has nothing to compare --by %s",
					    args->words.items[index], group_by_names[by]),
				  "it was made without sampling the tasks, as by an older lprobe");
	return NULL;
}

static struct error *regression(const struct diff *diff)
{
	_free_ char *blind = strings_join(&diff->blind, ", ");
	const char *worst = "all locks";

	if (diff->blind.count && !diff->total.regressed &&
	    !array_any(row, &diff->rows, row->regressed))
		return error_failed(
			"no verdict: BEFORE has waits of types that AFTER could not see: %s",
			blind);
	for (size_t i = diff->rows.count; i--;)
		if (diff->rows.items[i].regressed)
			worst = diff->rows.items[i].name;
	return error_failed(
		"regression: waiting per second grew by more than %g%%, most of all for %s%s%s",
		diff->fail_over, worst, *blind ? "; and AFTER could not see: " : "", blind);
}

static struct error *run_diff(const struct args *args)
{
	_recording_ struct recording *before = NULL, *after = NULL;
	const char *limit = args_value(args, "fail-over");
	_cleanup_(diff_free) struct diff diff = {};
	_text_ struct text text = {};
	uint64_t noise_ns = 0;
	double percent = 0;
	struct show show;

	TRY(args_expect_words(args, 2, 2, args->words.count ? "AFTER" : "BEFORE"));
	TRY(saved_check_words(args));
	TRY(show_prepare(&show, args));
	if (show.view.format > VIEW_CSV)
		return error_usage("diff prints a table, json or csv, not %s",
				   view_format_names[show.view.format]);
	TRY(args_percent(args, "fail-over", &percent));
	TRY(args_duration(args, "noise", &noise_ns));
	TRY(load_side(args, 0, show.view.by, &before));
	TRY(load_side(args, 1, show.view.by, &after));
	diff_compute(&diff, before, after, show.view.by);
	if (limit)
		diff_judge(&diff, percent, noise_ns);
	diff_render(&diff, &show.view, &text);
	fputs(text_string(&text), stdout);
	return diff.failed ? regression(&diff) : NULL;
}

COMMAND(diff) = {
	.name = "diff",
	.rank = 100,
	.summary = "Compare two recordings: what got better and worse",
	.usage = "[OPTION...] BEFORE AFTER",
	.description =
		"Compares wait time per second, so the recordings may differ in length. Locks are\n"
		"matched by name, so they may come from different boots and kernels. --fail-over\n"
		"fails when the total grew by more than PERCENT, or when one row did and its\n"
		"growth is at least a hundredth of all waiting. Only the types that both could\n"
		"see are judged, and it fails if BEFORE has a lock that AFTER could not see.",
	.examples = "lprobe diff old.json new.json\n"
		    "lprobe diff --by caller old.json new.json\n"
		    "lprobe diff --by cause old.json new.json\n"
		    "lprobe diff --fail-over 20 --noise 1ms base.json patched.json",
	.options = { diff_options, saved_options },
	.run = run_diff,
};
