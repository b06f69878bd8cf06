#include <unistd.h>

#include "cli/measure.h"
#include "cli/output.h"
#include "cli/run.h"
#include "cli/show.h"
#include "cli/target.h"
#include "util/format.h"
#include "util/log.h"

#define ERASE_LINE "\r\033[K"

static void show_progress(struct session *session, const struct run *run)
{
	_free_ char *line = NULL;
	uint64_t waits, wait_ns;

	session_progress(session, &waits, &wait_ns);
	line = xasprintf(ERASE_LINE "Measuring for %s: %s waits, %s in all. Ctrl-C reports now.",
			 format_rough_time(run_elapsed_ns(run)).text, format_count(waits).text,
			 format_time(wait_ns).text);
	output_status(line);
}

static struct error *measure(struct session *session, struct run *run, const struct show *show)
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
		if (progress)
			show_progress(session, run);
	}
	if (progress)
		output_status(ERASE_LINE);
	measure_stop(session, run, show, NULL);
	return NULL;
}

static struct error *run_contention(const struct args *args)
{
	_cleanup_(session_options_free) struct session_options options = {};
	_cleanup_(session_closep) struct session *session = NULL;
	_recording_ struct recording *recording = NULL;
	struct show show = {};
	_cleanup_(run_finish) struct run run = {};

	if (args->words.count)
		return error_hint(error_usage("%s is not an option", args->words.items[0]),
				  "to measure while a command runs: lprobe contention -- COMMAND");
	TRY(measure_parse(args, true, &options));
	TRY(show_prepare(&show, args));
	TRY(run_prepare(&run, args));
	TRY(session_open(&options, &session));
	TRY(measure(session, &run, &show));
	TRY(session_record(session, &recording));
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
		    "lprobe contention --duration 5m -o night.json",
	.options = { run_options, measure_options, show_options, search_options },
	.takes_command = true,
	.run = run_contention,
};
