/* The options that say how a recording is shown and saved, for every command that has one. */
#pragma once

#include "cli/args.h"
#include "views/view.h"

#define GROUP_BY_HELP "lock, caller, holder, cause, what, task, cgroup, probe, other or worst"

/* --by, --sort, --limit, --hist, --stack, --format and --output (-o). --json is read too. */
extern const struct option_info show_options[];

struct show {
	struct view view;
	const char *output;   /* -o, or NULL */
	bool saves_to_stdout; /* -o - */
};

/* Reads the options, and fails now, not after a night's run, if -o cannot be written. */
struct error *show_prepare(struct show *show, const struct args *args);
/* Whether stdout gets a table. If not, it belongs to a program: pass run_start() `divert`. */
bool show_is_table(const struct show *show);
/* Saves a finished recording to -o, and prints its view even if that fails. */
struct error *show_recording(const struct show *show, const struct recording *recording);

/* Only on a terminal, and not with NO_COLOR. */
bool show_wants_colour(void);
/* Fails if file_replace() is bound to. */
struct error *show_check_writable(const char *path);
