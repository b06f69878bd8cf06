#include "probe/state_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/interrupt.h"
#include "util/log.h"

#define STATE_DIR_PATH "/run/lprobe"
#define STATE_DIR_SIZE_LIMIT (256UL << 20)
#define SILENT_WAIT_NS (500 * NS_PER_MS)
#define LOCK_POLL_US 20000

static uint64_t wait_limit_ns = UINT64_MAX;

static bool is_ours_alone(const struct stat *status)
{
	return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

struct error *state_dir_open(struct state_dir *state_dir, bool create)
{
	_close_ int directory = -1;
	struct stat status;

	*state_dir = STATE_DIR_NONE;
	/* The files hold kernel addresses, so only their owner may read them. */
	if (create && mkdir(STATE_DIR_PATH, 0700) && errno != EEXIST)
		return tracefs_explain_denial(error_errno(errno, "cannot make " STATE_DIR_PATH));
	directory = open(STATE_DIR_PATH, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (directory < 0 && errno == ENOENT && !create)
		return NULL;
	if (directory < 0 && errno != ENOTDIR && errno != ELOOP)
		return tracefs_explain_denial(error_errno(errno, "cannot open " STATE_DIR_PATH));
	if (directory < 0 || fstat(directory, &status) || !is_ours_alone(&status))
		return error_hint(
			error_failed(STATE_DIR_PATH
				     " is a link, or not root's alone, and is not trusted"),
			"remove it; lprobe will make its own");
	state_dir->directory = take_fd(directory);
	return NULL;
}

void state_dir_limit_wait(uint64_t ns)
{
	wait_limit_ns = ns;
}

/* A line of /proc/locks reads "1: FLOCK  ADVISORY  WRITE 812 00:1a:977 0 EOF". */
static char *lock_holder(const struct state_dir *state_dir)
{
	_text_ struct text locks = {};
	_free_ char *file = NULL;
	struct stat status;

	if (!fstat(state_dir->directory, &status) &&
	    !error_ignore(file_read("/proc/locks", &locks)))
		file = xasprintf("%02x:%02x:%lu", major(status.st_dev), minor(status.st_dev),
				 status.st_ino);
	for (char *rest = locks.data, *line; (line = next_line(&rest));) {
		_strings_ struct strings words = {};
		_free_ char *command = NULL;

		strings_split(&words, line, " ");
		if (words.count > 5 && str_equal(words.items[5], file))
			command = file_read_line("/proc/%s/comm", words.items[4]);
		if (command)
			return xasprintf("%s (pid %s)", command, words.items[4]);
	}
	return xstrdup("another lprobe");
}

/* It polls, because a deferred signal does not end a flock() that blocks. */
struct error *state_dir_lock(struct state_dir *state_dir)
{
	uint64_t start_ns = clock_now_ns();
	_free_ char *holder = NULL;

	while (state_dir->directory >= 0 && flock(state_dir->directory, LOCK_EX | LOCK_NB) &&
	       errno == EWOULDBLOCK) {
		uint64_t waited_ns = clock_now_ns() - start_ns;

		TRY(interrupt_check());
		if (!holder && waited_ns >= SILENT_WAIT_NS) {
			holder = lock_holder(state_dir);
			log_note("Waiting for %s, which holds the lock on " STATE_DIR_PATH ".",
				 holder);
		}
		if (waited_ns >= wait_limit_ns) {
			wait_limit_ns = 0;
			return error_errno(ETIMEDOUT, "cannot lock " STATE_DIR_PATH);
		}
		usleep(LOCK_POLL_US);
	}
	return NULL;
}

void state_dir_close(struct state_dir *state_dir)
{
	close_descriptor(&state_dir->directory);
	*state_dir = STATE_DIR_NONE;
}

int state_dir_open_file(const struct state_dir *state_dir, const char *name, int flags)
{
	_close_ int fd = openat(state_dir->directory, name,
				flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	struct stat status;

	if (fd >= 0 &&
	    (fstat(fd, &status) || !S_ISREG(status.st_mode) || !is_ours_alone(&status))) {
		errno = EPERM;
		return -1;
	}
	return take_fd(fd);
}

void state_dir_list(const struct state_dir *state_dir, struct strings *names)
{
	if (state_dir->directory >= 0)
		error_ignore(file_list(STATE_DIR_PATH, names));
}

void state_dir_read(const struct state_dir *state_dir, const char *name, struct probe_list *probes)
{
	_close_ int fd = state_dir_open_file(state_dir, name, O_RDONLY);
	_json_ struct json_object *all = NULL;
	_text_ struct text text = {};
	struct probe probe;

	if (fd < 0 || error_ignore(file_read_fd(fd, name, STATE_DIR_SIZE_LIMIT, &text)))
		return;
	all = json_tokener_parse(text.data);
	for (size_t i = 0; i < json_count(all); i++) {
		const struct json_object *note = json_object_array_get_idx(all, i);

		if (json_object_is_type(note, json_type_object) && probe_from_note(note, &probe))
			array_push(probes, probe);
	}
}

struct error *state_dir_write(const struct state_dir *state_dir, const char *name,
			      const struct probe *probes, size_t count)
{
	_json_ struct json_object *all = json_object_new_array();
	_close_ int fd = -1;
	const char *text;
	struct error *err;

	for (size_t i = 0; i < count; i++)
		json_object_array_add(all, probe_to_note(&probes[i]));
	text = json_format(all, false);
	state_dir_remove(state_dir, STATE_DIR_SCRATCH);
	fd = state_dir_open_file(state_dir, STATE_DIR_SCRATCH, O_WRONLY | O_CREAT | O_EXCL);
	if (fd < 0)
		return error_errno(errno, "cannot write in " STATE_DIR_PATH);
	err = file_write_fd(fd, "in " STATE_DIR_PATH, text, strlen(text));
	if (!err && renameat(state_dir->directory, STATE_DIR_SCRATCH, state_dir->directory, name))
		err = error_errno(errno, "cannot write " STATE_DIR_PATH "/%s", name);
	if (err)
		state_dir_remove(state_dir, STATE_DIR_SCRATCH);
	return err;
}

void state_dir_remove(const struct state_dir *state_dir, const char *name)
{
	unlinkat(state_dir->directory, name, 0);
}

char *state_dir_event_file(const char *group, const char *event)
{
	return xasprintf("%s:%s", group, event);
}
