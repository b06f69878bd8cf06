/* lprobe top */
#include <sys/param.h>
#include <unistd.h>

#include "cli/measure.h"
#include "cli/run.h"
#include "cli/show.h"
#include "cli/target.h"
#include "cli/top_screen.h"
#include "report/merge.h"
#include "report/recording_file.h"
#include "util/clock.h"
#include "util/log.h"

#define WINDOW_NS (10 * NS_PER_S)
/* Readings kept as starts for the window. More would only make its length vary less. */
#define MARKS 5

static const struct option_info top_options[] = {
	{ "interval", 'i', "TIME", "how often to refresh (default 1s)" },
	{ "from", 0, "FILE", "browse a saved recording, and measure nothing" },
	{},
};

struct top {
	struct session_options options;
	struct session *session; /* NULL with --from */
	struct top_screen *screen;
	struct top_controls controls;
	uint64_t interval_ns;
	struct recording *latest;	/* everything since the session's start */
	struct recording *zero;		/* the reading at the last reset */
	struct recording *marks[MARKS]; /* earlier readings, the oldest first */
	struct recording *shown;
};

static void forget_marks(struct top *top)
{
	for (size_t i = 0; i < MARKS; i++)
		recording_free(take(top->marks[i]));
}

static void top_free(struct top *top)
{
	top_screen_closep(&top->screen);
	session_closep(&top->session);
	session_options_free(&top->options);
	forget_marks(top);
	recording_free(top->latest);
	recording_free(top->zero);
	recording_free(top->shown);
}

static struct error *take_reading(struct top *top)
{
	struct recording *now = NULL, *previous = top->latest, *newest = top->marks[MARKS - 1];

	TRY(session_record(top->session, &now));
	top->latest = now;
	if (!previous || (newest && previous->origin.duration_ns <
					    newest->origin.duration_ns + WINDOW_NS / MARKS)) {
		recording_free(previous);
		return NULL;
	}
	recording_free(top->marks[0]);
	for (size_t i = 0; i < MARKS; i++)
		top->marks[i] = i + 1 < MARKS ? top->marks[i + 1] : previous;
	return NULL;
}

/* The newest reading from before the window, if it is after the last reset. */
static const struct recording *window_start(const struct top *top)
{
	const struct recording *start = top->marks[0] ?: top->zero;

	for (size_t i = 1; i < MARKS; i++)
		if (top->marks[i] && top->marks[i]->origin.duration_ns + WINDOW_NS <=
					     top->latest->origin.duration_ns)
			start = top->marks[i];
	return start;
}

static void choose_shown(struct top *top)
{
	_recording_ struct recording *old = top->shown;

	if (top->controls.reset && top->session) {
		forget_marks(top);
		recording_free(top->zero);
		top->zero = recording_since(top->latest, NULL);
	}
	top->controls.reset = false;
	top->shown = recording_since(top->latest,
				     top->controls.since_start ? top->zero : window_start(top));
	top_screen_show(top->screen, top->shown);
}

static struct error *watch(struct top *top, struct run *run)
{
	struct pollfd keys = { STDIN_FILENO, POLLIN, 0 };
	uint64_t due = MIN(top->interval_ns, NS_PER_S / 2);
	bool changed = true;

	choose_shown(top);
	do {
		bool since_start = top->controls.since_start, fresh = false;

		changed |= top_screen_read_keys(top->screen, &top->controls);
		if (top->session)
			session_tick(top->session);
		if (top->session && !top->controls.paused && run_elapsed_ns(run) >= due) {
			TRY(take_reading(top));
			due = run_elapsed_ns(run) + top->interval_ns;
			fresh = true;
		}
		if (fresh || top->controls.reset || since_start != top->controls.since_start)
			choose_shown(top);
		if (changed || fresh)
			top_screen_draw(top->screen, &top->controls);
		changed = false;
	} while (!top->controls.quit && !(keys.revents & ~POLLIN) &&
		 run_wait(run, &keys, 1,
			  (int)MIN(SESSION_TICK_MS, top->interval_ns / NS_PER_MS + 1)));
	return NULL;
}

static struct error *start(struct top *top, const struct args *args)
{
	const char *saved = args_value(args, "from");

	if (saved) {
		for (const struct option_info *option = measure_options; option->name; option++)
			if (args_flag(args, option->name))
				return error_hint(
					error_usage(
						"--%s is for measuring, and --from measures nothing",
						option->name),
					"`lprobe report -o FILE` filters a recording");
		return recording_load(saved, &top->latest);
	}
	TRY(measure_parse(args, true, &top->options));
	TRY(session_open(&top->options, &top->session));
	TRY(session_start(top->session));
	top->controls.live = true;
	return take_reading(top);
}

static struct error *run_top(const struct args *args)
{
	_cleanup_(run_finish) struct run run = {};
	_cleanup_(top_free) struct top top = { .interval_ns = NS_PER_S };
	bool terminal = isatty(STDOUT_FILENO) && isatty(STDIN_FILENO);
	struct show show;

	TRY(args_expect_words(args, 0, 0, NULL));
	TRY(show_prepare(&show, args));
	TRY(args_duration(args, "interval", &top.interval_ns));
	TRY(run_prepare(&run, args));
	TRY(start(&top, args));
	TRY(run_start(&run, !show_is_table(&show)));
	if (terminal && show_is_table(&show)) {
		TRY(top_screen_open(&show.view, args_flag(args, "verbose"), &top.screen));
		TRY(watch(&top, &run));
		top_screen_close(take(top.screen));
	} else if (top.session) {
		if (!terminal)
			log_note("This is no terminal, so there is only the report at the end.");
		while (run_wait(&run, NULL, 0, SESSION_TICK_MS))
			session_tick(top.session);
	}
	if (top.session) {
		session_stop(top.session);
		TRY(take_reading(&top));
	}
	return show_recording(&show, top.latest);
}

COMMAND(top) = {
	.name = "top",
	.rank = 80,
	.summary = "Watch lock contention live, in the terminal",
	.usage = "[OPTION...] [-- COMMAND...]",
	.description =
		"Ranks the locks of the last ten seconds, and refreshes every second. Enter opens\n"
		"a lock's callers and holders, s sorts, b regroups, p pauses and ? lists the\n"
		"keys. It ends on q, on --duration or when COMMAND exits, and then prints the\n"
		"report of the whole run, as `lprobe contention` does.",
	.examples = "lprobe top\n"
		    "lprobe top --pid 2210 --sort max\n"
		    "lprobe top --from night.json",
	.options = { top_options, run_options, show_options, measure_options, search_options },
	.takes_command = true,
	.run = run_top,
};
