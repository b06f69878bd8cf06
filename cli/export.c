/* lprobe export */

#include <errno.h>
#include <sys/param.h>

#include "cli/measure.h"
#include "cli/output.h"
#include "cli/run.h"
#include "cli/show.h"
#include "cli/target.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "views/metrics.h"

#define DEFAULT_INTERVAL_NS (5 * NS_PER_S)
#define PIPE_WAIT_MS 1000
#define DEFAULT_LIMIT 50
#define DEFAULT_RENEW_NS (3600 * NS_PER_S)

static const struct option_info export_options[] = {
	{ "textfile", 0, "FILE", "the file to keep up to date; node_exporter reads *.prom" },
	{ "interval", 'i', "TIME", "how often to write it (default 5s)" },
	{ "limit", 0, "N", "how many locks get series of their own (default 50)" },
	{ "by", 0, "KEY", "also count by caller, holder, cause, what, task, cgroup or other" },
	{ "renew", 0, "TIME", "how often to empty the BPF tables (default 1h)" },
	{},
};

struct exporter {
	const char *path;
	uint64_t interval_ns, renew_ns;
	uint64_t renewed_ns; /* since the start */
	struct session_options options;
	struct session *session;
	struct metrics *metrics;
	bool failing;
};

static void exporter_free(struct exporter *exporter)
{
	session_closep(&exporter->session);
	metrics_freep(&exporter->metrics);
	session_options_free(&exporter->options);
}

static struct error *read_options(struct exporter *exporter, const struct args *args)
{
	uint64_t limit = DEFAULT_LIMIT;
	int by = GROUP_BY_LOCK;

	TRY(args_expect_words(args, 0, 0, NULL));
	exporter->path = args_value(args, "textfile");
	if (!exporter->path)
		return error_usage("--textfile FILE is missing");
	TRY(args_duration(args, "interval", &exporter->interval_ns));
	TRY(args_duration(args, "renew", &exporter->renew_ns));
	TRY(args_number(args, "limit", &limit));
	if (!limit)
		return error_usage("--limit must be 1 or more: it bounds the number of series");
	TRY(args_choice(args, "by", group_by_names, &by));
	TRY(measure_parse(args, false, &exporter->options));
	/* Holders cost a probe on every contended release, and are in no series unless asked for.
	 */
	exporter->options.no_holders |=
		by != GROUP_BY_HOLDER && by != GROUP_BY_CAUSE && !exporter->options.spin_holders;
	exporter->options.renews = true;
	exporter->metrics = metrics_new(limit, by);
	return show_check_writable(exporter->path);
}

static struct error *take_reading(struct exporter *exporter, bool renew)
{
	_recording_ struct recording *interval = NULL;

	TRY(session_collect(exporter->session, renew, &interval));
	metrics_add(exporter->metrics, interval);
	return NULL;
}

static struct error *write_file(const struct exporter *exporter)
{
	_text_ struct text text = {};

	metrics_render(exporter->metrics, &text);
	return file_replace_within(exporter->path, text.data, text.length, PIPE_WAIT_MS);
}

/*
 * A full disk may pass, and the counters are safe meanwhile: say so once, and go on. The first and
 * the last write @must succeed, unless they go to a pipe that nobody reads.
 */
static struct error *publish(struct exporter *exporter, bool must)
{
	_cleanup_(error_freep) struct error *err = write_file(exporter);

	if (err && must && err->errnum != ETIMEDOUT)
		return take(err);
	if (err && !exporter->failing)
		log_warning("%s; trying again at each interval", err->message);
	exporter->failing = err;
	return NULL;
}

static struct error *keep_exporting(struct exporter *exporter, struct run *run)
{
	uint64_t due = exporter->interval_ns, now = 0;

	TRY(take_reading(exporter, false));
	TRY(publish(exporter, true));
	if (!str_ends(exporter->path, ".prom"))
		log_note("node_exporter reads only files whose names end in .prom.");
	while (run_wait(run, NULL, 0, (int)MIN(SESSION_TICK_MS, (due - now) / NS_PER_MS + 1))) {
		bool renew;

		session_tick(exporter->session);
		now = run_elapsed_ns(run);
		renew = now - exporter->renewed_ns >= exporter->renew_ns ||
			session_wants_renewal(exporter->session);
		if (renew || now >= due)
			TRY(take_reading(exporter, renew));
		if (renew)
			exporter->renewed_ns = now;
		if (now < due)
			continue;
		TRY(publish(exporter, false));
		due = now + exporter->interval_ns;
	}
	session_stop(exporter->session);
	TRY(take_reading(exporter, false));
	return publish(exporter, true);
}

static struct error *run_export(const struct args *args)
{
	_cleanup_(run_finish) struct run run = {};
	_cleanup_(exporter_free) struct exporter exporter = { .interval_ns = DEFAULT_INTERVAL_NS,
							      .renew_ns = DEFAULT_RENEW_NS };
	_json_ struct json_object *result = json_object_new_object();

	TRY(read_options(&exporter, args));
	TRY(run_prepare(&run, args));
	TRY(session_open(&exporter.options, &exporter.session));
	TRY(session_start(exporter.session));
	TRY(run_start(&run, args_flag(args, "json")));
	TRY(keep_exporting(&exporter, &run));
	json_set_string(result, "textfile", exporter.path);
	json_set_number(result, "duration_ns", run_elapsed_ns(&run));
	if (args_flag(args, "json"))
		output_json(result);
	return NULL;
}

COMMAND(export) = {
	.name = "export",
	.rank = 110,
	.summary = "Keep measuring, and keep a Prometheus text file up to date",
	.usage = "--textfile FILE [OPTION...]",
	.description =
		"Measures lock waits until it is stopped, and keeps counters and histograms in\n"
		"FILE for node_exporter's textfile collector. The busiest locks have series of\n"
		"their own, and the rest share lock=\"other\". It counts no placed probes unless\n"
		"--probes names them. lprobe-export.service runs it under systemd.",
	.examples = "lprobe export --textfile /var/lib/prometheus/node-exporter/lprobe.prom\n"
		    "lprobe export --textfile lprobe.prom --by cgroup --probes 'xfs_*'",
	.options = { export_options, run_options, measure_options, search_options },
	.takes_command = true,
	.run = run_export,
};
