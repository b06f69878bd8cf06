#include "cli/run.h"

#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/descriptors.h"
#include "cli/output.h"
#include "probe/state_dir.h"
#include "util/clock.h"
#include "util/interrupt.h"
#include "util/log.h"
#include "util/namespaces.h"

#define SHORTEST_LOCK_WAIT_NS (3 * NS_PER_S)

const struct option_info run_options[] = {
	{ "duration", 'd', "TIME", "stop after this long: 10, 500ms, 2m" },
	{},
};

struct error *run_prepare(struct run *run, const struct args *args)
{
	sigset_t mask;

	*run = (struct run){ .command = args->command };
	TRY(args_duration(args, "duration", &run->duration_ns));
	if (run->duration_ns)
		state_dir_limit_wait(MAX(run->duration_ns, SHORTEST_LOCK_WAIT_NS));
	interrupt_signals(&mask);
	sigaddset(&mask, SIGCHLD);
	signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, it would never come */
	run->signals = signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);
	if (run->signals < 0)
		return error_errno(errno, "cannot watch for signals");
	sigprocmask(SIG_BLOCK, &mask, &run->old_mask);
	interrupt_defer();
	run->prepared = true;
	return NULL;
}

struct error *run_start(struct run *run, bool divert)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int failure;

	TRY(interrupt_check());
	run->start_ns = clock_now_ns();
	if (!run->command)
		return NULL;
	fflush(stdout);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &run->old_mask);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	if (divert)
		posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
	/* A program that uses select() relies on the usual limit. */
	descriptors_allow_usual();
	failure = namespaces_spawn(&run->child, run->command[0], &actions, &attributes,
				   run->command, environ);
	descriptors_allow_many();
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	if (!failure)
		return NULL;
	run->child = 0;
	return error_errno(failure, "cannot run %s", run->command[0]);
}

uint64_t run_elapsed_ns(const struct run *run)
{
	return clock_now_ns() - run->start_ns;
}

static void read_signals(struct run *run)
{
	sigset_t child_ended;
	int status;

	sigemptyset(&child_ended);
	sigaddset(&child_ended, SIGCHLD);
	sigtimedwait(&child_ended, NULL, &(struct timespec){});
	run->over |= interrupt_take();
	if (!run->child || waitpid(run->child, &status, WNOHANG) != run->child)
		return;
	if (WIFEXITED(status) && WEXITSTATUS(status))
		log_note("%s exited with status %d.", run->command[0], WEXITSTATUS(status));
	else if (WIFSIGNALED(status) && !run->over)
		log_note("%s was ended by a signal: %s.", run->command[0],
			 strsignal(WTERMSIG(status)));
	run->child = 0;
	run->over = true;
}

bool run_wait(struct run *run, struct pollfd *fds, size_t count, int timeout_ms)
{
	_free_ struct pollfd *all = xcalloc(count + 1, sizeof(*all));
	uint64_t wait_ns = timeout_ms < 0 ? 3600 * NS_PER_S : timeout_ms * NS_PER_MS;
	uint64_t elapsed = run_elapsed_ns(run);
	struct timespec timeout;

	if (run->over)
		return false;
	if (run->duration_ns)
		wait_ns = MIN(wait_ns, run->duration_ns - MIN(elapsed, run->duration_ns));
	timeout = (struct timespec){ (time_t)(wait_ns / NS_PER_S), (long)(wait_ns % NS_PER_S) };
	for (size_t i = 0; i < count; i++)
		all[i] = (struct pollfd){ fds[i].fd, fds[i].events, 0 };
	all[count] = (struct pollfd){ run->signals, POLLIN, 0 };
	ppoll(all, count + 1, &timeout, NULL);
	for (size_t i = 0; i < count; i++)
		fds[i].revents = all[i].revents;
	if (all[count].revents)
		read_signals(run);
	output_continue();
	run->over |= run->duration_ns && run_elapsed_ns(run) >= run->duration_ns;
	return !run->over;
}

void run_end_command(struct run *run)
{
	if (!run->child)
		return;
	kill(run->child, SIGTERM);
	for (int tries = 0; !waitpid(run->child, NULL, WNOHANG); tries++) {
		if (tries == 200) {
			kill(run->child, SIGKILL);
			break;
		}
		usleep(10000);
	}
	run->child = 0;
}

void run_finish(struct run *run)
{
	if (!run->prepared)
		return;
	run_end_command(run);
	close(run->signals);
	run->prepared = false;
}
