#include "tracefs/settings.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"
#include "util/namespaces.h"

#define DEBUGFS "/sys/kernel/debug/"

static const struct {
	const char *name, *path, *hint;
} switches[SWITCH_COUNT] = {
	[SWITCH_KPROBES] = { DEBUGFS "kprobes/enabled", DEBUGFS "kprobes/enabled",
			     "echo 1 > " DEBUGFS "kprobes/enabled" },
	[SWITCH_FTRACE] = { "kernel.ftrace_enabled", "/proc/sys/kernel/ftrace_enabled",
			    "sysctl kernel.ftrace_enabled=1" },
};

struct switch_watch {
	struct {
		int file;   /* while it is open, its path leads to the inode that is watched */
		int writes; /* inotify, which sees a switch go off and on between two polls */
	} switches[SWITCH_COUNT];
	char *warning;
};

/* A container has no debugfs mounted, but is bound by its switch all the same. */
static int open_switch(enum kprobe_switch which)
{
	const char *in_debugfs = str_after(switches[which].path, DEBUGFS);
	int fd = namespaces_open(switches[which].path, O_RDONLY | O_CLOEXEC);
	_close_ int debugfs = fd < 0 && in_debugfs ? mount_detached("debugfs") : -1;

	if (fd >= 0)
		return fd;
	return openat(debugfs, in_debugfs ?: switches[which].path, O_RDONLY | O_CLOEXEC);
}

/* debugfs cannot seek, so each reading takes a descriptor of its own. */
static bool is_off(int fd)
{
	_free_ char *value = fd < 0 ? NULL : file_read_line("/proc/self/fd/%d", fd);

	return str_equal(value, "0");
}

struct error *switch_check(enum kprobe_switch which)
{
	_close_ int fd = open_switch(which);

	if (!is_off(fd))
		return NULL;
	return error_hint(error_new(ERROR_UNSUPPORTED, "%s is 0, so kprobes would never fire",
				    switches[which].name),
			  "%s", switches[which].hint);
}

struct error *switches_check(void)
{
	for (enum kprobe_switch which = 0; which < SWITCH_COUNT; which++)
		TRY(switch_check(which));
	return NULL;
}

struct switch_watch *switch_watch_new(void)
{
	struct switch_watch *watch = xcalloc(1, sizeof(*watch));

	for (enum kprobe_switch which = 0; which < SWITCH_COUNT; which++) {
		int file = open_switch(which), writes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
		_free_ char *path = xasprintf("/proc/self/fd/%d", file);

		inotify_add_watch(writes, path, IN_MODIFY);
		watch->switches[which].file = file;
		watch->switches[which].writes = writes;
	}
	return watch;
}

void switch_watch_free(struct switch_watch *watch)
{
	if (!watch)
		return;
	for (enum kprobe_switch which = 0; which < SWITCH_COUNT; which++) {
		close_descriptor(&watch->switches[which].file);
		close_descriptor(&watch->switches[which].writes);
	}
	free(watch->warning);
	free(watch);
}

const char *switch_watch_poll(struct switch_watch *watch)
{
	for (enum kprobe_switch which = 0; watch && !watch->warning && which < SWITCH_COUNT;
	     which++) {
		struct inotify_event event;
		bool off = is_off(watch->switches[which].file);

		if (!off && read(watch->switches[which].writes, &event, sizeof(event)) <= 0)
			continue;
		watch->warning = xasprintf(
			"%s was set%s during the run. No kprobe fires while it is 0, so counts %s too low.",
			switches[which].name, off ? " to 0" : "", off ? "are" : "may be");
		log_text(LOG_WARNING, watch->warning);
	}
	return watch ? watch->warning : NULL;
}
