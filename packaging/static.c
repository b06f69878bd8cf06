/* What `make static` links in place of the code that would load a library as lprobe runs. */
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "symbols/elf/debuginfod.h"
#include "util/file.h"
#include "util/log.h"

/* The linker sends every dlopen() here. Only libtraceevent has one, for plugins that lprobe never
 * asks for. */
void *load_nothing(const char *path, int flags) __asm__("__wrap_dlopen");

void *load_nothing(_unused_ const char *path, _unused_ int flags)
{
	return NULL;
}

static bool start_client(const char *build_id, int output, pid_t *pid)
{
	const char *const words[] = { "debuginfod-find", "debuginfo", build_id, NULL };
	posix_spawn_file_actions_t actions;
	int failure;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	failure = posix_spawnp(pid, *words, &actions, NULL, (char *const *)words, environ);
	posix_spawn_file_actions_destroy(&actions);
	return !failure;
}

char *debuginfod_download(const char *build_id)
{
	_fclose_ FILE *answer = NULL;
	_free_ char *path = NULL;
	int ends[2];
	bool started;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC))
		return NULL;
	started = start_client(build_id, ends[1], &pid);
	close(ends[1]);
	answer = fdopen(ends[0], "r");
	if (!started) {
		log_warning("DEBUGINFOD_URLS is set, but debuginfod-find is not installed");
		return NULL;
	}
	if (!answer || fscanf(answer, "%m[^\n]", &path) != 1)
		log_debug("debuginfod has no %s", build_id);
	waitpid(pid, NULL, 0);
	return take(path);
}
