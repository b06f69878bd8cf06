/* How long a measuring command goes on: for --duration, until `-- COMMAND` exits, or to Ctrl-C. */
#pragma once

#include <poll.h>
#include <signal.h>
#include <sys/types.h>

#include "cli/args.h"

/* --duration */
extern const struct option_info run_options[];

struct run {
	char **command;
	uint64_t duration_ns; /* 0: no limit */
	uint64_t start_ns;
	pid_t child; /* 0 when there is none, or it has ended */
	int signals;
	sigset_t old_mask;
	bool prepared, over;
};

/* Reads the options, and defers Ctrl-C, SIGTERM and SIGHUP: they end the run, not the process. */
struct error *run_prepare(struct run *run, const struct args *args);
/*
 * Starts the clock and the command, unless a signal has come. With @divert, the command's stdout
 * goes to stderr.
 */
struct error *run_start(struct run *run, bool divert);
/*
 * Sleeps until one of @fds is ready, @timeout_ms have passed (-1: no limit) or the run ends.
 * Returns whether the run goes on.
 */
bool run_wait(struct run *run, struct pollfd *fds, size_t count, int timeout_ms);
uint64_t run_elapsed_ns(const struct run *run);
/* Asks a command that is still running to end, and insists after two seconds. */
void run_end_command(struct run *run);
/* Does that too. The signals stay deferred. */
void run_finish(struct run *run);
