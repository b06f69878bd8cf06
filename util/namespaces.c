#include "util/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"

/* The kernel gives its first namespaces fixed inodes. */
#define FIRST_USER_NAMESPACE 0xeffffffdU
#define FIRST_PID_NAMESPACE 0xeffffffcU

/* Where the process was before it moved. All are -1 if it has not. */
static struct origin {
	int mounts, root, directory;
} origin = { -1, -1, -1 };

uint64_t namespace_of(pid_t pid, const char *kind)
{
	_free_ char *path =
		pid ? xasprintf("/proc/%d/ns/%s", pid, kind) : xasprintf("/proc/self/ns/%s", kind);
	struct stat status;

	return stat(path, &status) ? 0 : status.st_ino;
}

bool in_pid_namespace(void)
{
	uint64_t inode = namespace_of(0, "pid");

	return inode && inode != FIRST_PID_NAMESPACE;
}

bool in_user_namespace(void)
{
	uint64_t inode = namespace_of(0, "user");

	return inode && inode != FIRST_USER_NAMESPACE;
}

int mount_detached(const char *type)
{
	_close_ int context = fsopen(type, FSOPEN_CLOEXEC);

	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

/* An outer namespace's /proc gives us several numbers, and any other's has no `self`. */
static bool proc_is_own(void)
{
	_text_ struct text status = {};

	if (error_ignore(file_read("/proc/self/status", &status)))
		return false;
	for (char *rest = status.data, *line; (line = next_line(&rest));)
		if (str_starts(line, "NSpid:\t"))
			return !strchr(line + strlen("NSpid:\t"), '\t');
	return true;
}

struct error *namespaces_check_proc(void)
{
	if (proc_is_own())
		return NULL;
	return error_hint(error_failed("/proc does not show the processes of this pid namespace"),
			  "run it as root, or mount one that does: mount -t proc proc /proc");
}

static bool go_back(const struct origin *to)
{
	return !setns(to->mounts, CLONE_NEWNS) && !fchdir(to->root) && !chroot(".") &&
	       !fchdir(to->directory);
}

/* Or else the new mount would spread to the namespace that this one is a copy of. */
static bool stop_propagation(void)
{
	return !mount(NULL, "/proc", NULL, MS_SLAVE, NULL) ||
	       !mount(NULL, "/", NULL, MS_SLAVE, NULL);
}

static void mount_own_proc(void)
{
	_close_ int proc = mount_detached("proc");
	_close_ int mounts = openat(proc, "self/ns/mnt", O_RDONLY | O_CLOEXEC);
	_close_ int root = open("/", O_PATH | O_CLOEXEC), directory = open(".", O_PATH | O_CLOEXEC);

	if (mounts < 0 || root < 0 || directory < 0 || unshare(CLONE_NEWNS))
		return;
	origin = (struct origin){ take_fd(mounts), take_fd(root), take_fd(directory) };
	if (stop_propagation())
		move_mount(proc, "", AT_FDCWD, "/proc", MOVE_MOUNT_F_EMPTY_PATH);
}

static int64_t read_clock_offset(void)
{
	_free_ char *line = file_read_line("/proc/self/timens_offsets");
	const char *numbers = line ? str_after(line, "monotonic") : NULL;
	int64_t seconds;
	char *rest;

	/* The file describes the namespace that children get. */
	if (!numbers || namespace_of(0, "time") != namespace_of(0, "time_for_children"))
		return 0;
	seconds = strtoll(numbers, &rest, 10);
	return seconds * (int64_t)NS_PER_S + strtoll(rest, NULL, 10);
}

void namespaces_settle(void)
{
	if (!proc_is_own())
		mount_own_proc();
	clock_offset_ns = read_clock_offset();
}

int namespaces_open(const char *path, int flags)
{
	if (origin.root < 0 || !str_starts(path, "/proc/") || str_starts(path, "/proc/self/"))
		return open(path, flags);
	return openat(origin.root, path + 1, flags);
}

struct spawn {
	pid_t *child;
	const char *file;
	const posix_spawn_file_actions_t *actions;
	const posix_spawnattr_t *attributes;
	char *const *arguments, *const *environment;
	int failure;
};

/* A thread can change its mount namespace alone. Its child stays the process's when it ends. */
static void *spawn_at_origin(void *context)
{
	struct spawn *spawn = context;

	if (origin.root >= 0 && (unshare(CLONE_FS) || !go_back(&origin)))
		spawn->failure = errno;
	else
		spawn->failure =
			posix_spawnp(spawn->child, spawn->file, spawn->actions, spawn->attributes,
				     spawn->arguments, spawn->environment);
	return NULL;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is written through @spawn */
int namespaces_spawn(pid_t *child, const char *file, const posix_spawn_file_actions_t *actions,
		     const posix_spawnattr_t *attributes, char *const arguments[],
		     char *const environment[])
{
	struct spawn spawn = { child, file, actions, attributes, arguments, environment, 0 };
	pthread_t thread;
	int failure = 0;

	if (origin.root < 0)
		spawn_at_origin(&spawn);
	else if (!(failure = pthread_create(&thread, NULL, spawn_at_origin, &spawn)))
		pthread_join(thread, NULL);
	return failure ?: spawn.failure;
}
