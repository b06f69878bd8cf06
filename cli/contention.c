#include <unistd.h>

#include "cli/measure.h"
#include "cli/output.h"
#include "cli/run.h"
#include "cli/show.h"
#include "cli/target.h"
#include "measure/until_wait.h"
#include "util/format.h"
#include "util/log.h"

#define ERASE_LINE "\r\033[K"

static const struct option_info contention_options[] = {
	{ "until-wait", 0, "TIME",
	  "stop when one wait passes TIME, and report on it and the seconds before it" },
	{},
};

static char *progress_of(struct session *session, const struct until_wait *until)
{
	uint64_t waits, wait_ns;

	if (until->wait_ns)
		return xasprintf("until a wait passes %s", format_time(until->wait_ns).text);
	session_progress(session, &waits, &wait_ns);
	return xasprintf("%s waits, %s in all", format_count(waits).text,
			 format_time(wait_ns).text);
}

static void show_progress(struct session *session, const struct run *run,
			  const struct until_wait *until)
{
	_free_ char *progress = progress_of(session, until);
	_free_ char *line = xasprintf(ERASE_LINE "Measuring for %s: %s. Ctrl-C reports now.",
				      format_rough_time(run_elapsed_ns(run)).text, progress);

	output_status(line);
}

static struct error *measure(struct session *session, struct run *run, const struct show *show,
			     struct until_wait *until)
{
	/* A command shares the terminal, and a line that rewrites itself would garble its output.
	 */
	bool progress =
		isatty(STDERR_FILENO) && !run->command && !str_equal(getenv("TERM"), "dumb");

	TRY(session_start(session));
	TRY(run_start(run, !show_is_table(show)));
	if (!progress && !run->command && !run->duration_ns)
		log_note("measuring; Ctrl-C ends it and reports");
	while (run_wait(run, NULL, 0, SESSION_TICK_MS)) {
		if (progress)
			output_status(ERASE_LINE);
		session_tick(session);
		if (until->wait_ns)
			TRY(until_wait_tick(until, &run->over));
		if (progress)
			show_progress(session, run, until);
	}
	if (progress)
		output_status(ERASE_LINE);
	measure_stop(session, run, show, until->previous);
	return NULL;
}

static struct error *run_contention(const struct args *args)
{
	_cleanup_(session_options_free) struct session_options options = {};
	_cleanup_(session_closep) struct session *session = NULL;
	_recording_ struct recording *recording = NULL;
	_cleanup_(until_wait_free) struct until_wait until = {};
	struct show show = {};
	_cleanup_(run_finish) struct run run = {};

	if (args->words.count)
		return error_hint(error_usage("%s is not an option", args->words.items[0]),
				  "to measure while a command runs: lprobe contention -- COMMAND");
	TRY(measure_parse(args, true, &options));
	TRY(args_duration(args, "until-wait", &until.wait_ns));
	options.renews = until.wait_ns;
	TRY(show_prepare(&show, args));
	TRY(run_prepare(&run, args));
	TRY(session_open(&options, &session));
	until.session = session;
	TRY(measure(session, &run, &show, &until));
	TRY(until.wait_ns ? until_wait_record(&until, &recording)
			  : session_record(session, &recording));
	return show_recording(&show, recording);
}

COMMAND(contention) = {
	.name = "contention",
	.rank = 80,
	.summary = "Measure lock waits and the placed probes, and report",
	.usage = "[OPTION...] [-- COMMAND...]",
	.description =
		"Measures the waits for locks on the whole machine, and every probe that was\n"
		"placed with `lprobe add`. It ends after --duration, when COMMAND exits, or on\n"
		"Ctrl-C. The report names the worst locks, who waits for them and who holds them,\n"
		"and says which kinds of wait it could not see.",
	.examples = "lprobe contention --duration 10\n"
		    "lprobe contention --pid 4211 --by caller --stack\n"
		    "lprobe contention --lock 'inode.*' --by holder -- make -j16\n"
		    "lprobe contention --duration 5m -o night.json\n"
		    "lprobe contention --until-wait 500ms -o spike.json",
	.options = { run_options, contention_options, measure_options, show_options,
		     search_options },
	.takes_command = true,
	.run = run_contention,
};
