/* lprobe top */
#include <sys/param.h>
#include <unistd.h>

#include "cli/measure.h"
#include "cli/run.h"
#include "cli/show.h"
#include "cli/target.h"
#include "cli/top_screen.h"
#include "recording/accumulate.h"
#include "recording/file.h"
#include "recording/merge.h"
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
	/* The run is in three parts: these two, and what the tables have now. */
	struct recording *archive;	/* up to the renewal of the tables before the last */
	struct recording *previous;	/* from there to the last */
	struct recording *latest;	/* all but @archive, as of the last reading */
	struct recording *marks[MARKS]; /* what @latest was earlier, the oldest first */
	struct recording *zero;		/* the whole run, at the last reset */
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
	recording_free(top->archive);
	recording_free(top->previous);
	recording_free(top->latest);
	recording_free(top->zero);
	recording_free(top->shown);
}

/* Makes *@reading start where @part ends; NULL if it is no later than that. */
static void rebase(struct recording **reading, const struct recording *part)
{
	_recording_ struct recording *old = *reading;

	*reading = old && old->origin.duration_ns > part->origin.duration_ns
			   ? recording_since(old, part)
			   : NULL;
}

/* Tables that stayed full would hide all that comes later. */
static struct error *renew(struct top *top)
{
	_recording_ struct recording *part = top->previous, *archive = NULL;

	top->previous = NULL;
	TRY(session_collect(top->session, true, &top->previous));
	if (!part)
		return NULL;
	archive = top->archive;
	top->archive = recording_continue(archive, part);
	recording_trim(top->archive);
	for (size_t i = 0; i < MARKS; i++)
		rebase(&top->marks[i], part);
	recording_free(top->latest);
	top->latest = recording_since(top->previous, NULL);
	return NULL;
}

static struct error *tick(struct top *top)
{
	session_tick(top->session);
	return session_wants_renewal(top->session) ? renew(top) : NULL;
}

static struct error *take_reading(struct top *top)
{
	struct recording *now = NULL, *previous = top->latest, *newest = top->marks[MARKS - 1];

	TRY(session_record(top->session, &now));
	top->latest = top->previous ? recording_continue(top->previous, now) : take(now);
	recording_free(now);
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

/* The newest reading from before the window, or else the oldest. NULL: all of @latest is in it. */
static const struct recording *window_start(const struct top *top)
{
	const struct recording *start = top->marks[0];

	for (size_t i = 1; i < MARKS; i++)
		if (top->marks[i] && top->marks[i]->origin.duration_ns + WINDOW_NS <=
					     top->latest->origin.duration_ns)
			start = top->marks[i];
	return start;
}

static void choose_shown(struct top *top)
{
	_recording_ struct recording *old = top->shown, *whole = NULL;
	const struct recording *start = window_start(top);
	uint64_t archived_ns = top->archive ? top->archive->origin.duration_ns : 0;

	if (top->controls.reset && top->session) {
		recording_free(top->zero);
		top->zero = recording_continue(top->archive, top->latest);
	}
	top->controls.reset = false;
	if (top->controls.since_start ||
	    (top->zero && top->zero->origin.duration_ns >
				  archived_ns + (start ? start->origin.duration_ns : 0))) {
		whole = top->archive ? recording_continue(top->archive, top->latest) : NULL;
		start = top->zero;
	}
	top->shown = recording_since(whole ?: top->latest, start);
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
			TRY(tick(top));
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

static struct error *load_saved(struct top *top, const struct args *args)
{
	for (const struct option_info *option = measure_options; option->name; option++)
		if (args_flag(args, option->name))
			return error_hint(
				error_usage("--%s is for measuring, and --from measures nothing",
					    option->name),
				"`lprobe report -o FILE` filters a recording");
	return recording_load(args_value(args, "from"), &top->latest);
}

static struct error *start_measuring(struct top *top, const struct args *args)
{
	TRY(measure_parse(args, true, &top->options));
	top->options.renews = true;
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
	_recording_ struct recording *whole = NULL;
	struct show show;

	TRY(args_expect_words(args, 0, 0, NULL));
	TRY(show_prepare(&show, args));
	TRY(args_duration(args, "interval", &top.interval_ns));
	/* While Ctrl-C still ends the process, since the file may be a pipe. */
	if (args_value(args, "from"))
		TRY(load_saved(&top, args));
	TRY(run_prepare(&run, args));
	if (!top.latest)
		TRY(start_measuring(&top, args));
	TRY(run_start(&run, !show_is_table(&show)));
	if (terminal && show_is_table(&show)) {
		TRY(top_screen_open(&show.view, args_flag(args, "verbose"), &top.screen));
		TRY(watch(&top, &run));
		top_screen_close(take(top.screen));
	} else if (top.session) {
		if (!terminal)
			log_note("This is no terminal, so there is only the report at the end.");
		while (run_wait(&run, NULL, 0, SESSION_TICK_MS))
			TRY(tick(&top));
	}
	if (top.session) {
		whole = top.previous ? recording_continue(top.archive, top.previous) : NULL;
		measure_stop(top.session, &run, &show, whole);
		recording_free(take(whole));
		TRY(take_reading(&top));
	}
	whole = top.archive ? recording_continue(top.archive, top.latest) : NULL;
	return show_recording(&show, whole ?: top.latest);
}

COMMAND(top) = {
	.name = "top",
	.rank = 80,
	.summary = "Watch lock contention live, in the terminal",
	.usage = "[OPTION...] [-- COMMAND...]",
	.description =
		"Ranks the locks of the last ten seconds, and refreshes every second. Enter opens\n"
		"a lock's callers, holders and causes, s sorts, b regroups, p pauses and ? lists\n"
		"the keys. It ends on q, on --duration or when COMMAND exits, and then prints the\n"
		"report of the whole run, as `lprobe contention` does.",
	.examples = "lprobe top\n"
		    "lprobe top --pid 2210 --sort max\n"
		    "lprobe top --from night.json",
	.options = { top_options, run_options, show_options, measure_options, search_options },
	.takes_command = true,
	.run = run_top,
};
