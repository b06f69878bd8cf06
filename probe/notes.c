#include "probe/notes.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"

#define NOTES_FOLDER "/run/lprobe"
#define NOTES_SIZE_LIMIT (256UL << 20)

static bool is_ours_alone(const struct stat *status)
{
	return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

struct error *notes_open(struct notes *notes, bool create)
{
	_close_ int folder = -1;
	struct stat status;

	*notes = NOTES_NONE;
	/* The notes hold kernel addresses, so only their owner may read them. */
	if (create && mkdir(NOTES_FOLDER, 0700) && errno != EEXIST)
		return tracefs_explain_denial(error_errno(errno, "cannot make " NOTES_FOLDER));
	folder = open(NOTES_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (folder < 0 && errno == ENOENT && !create)
		return NULL;
	if (folder < 0 && errno != ENOTDIR && errno != ELOOP)
		return tracefs_explain_denial(error_errno(errno, "cannot open " NOTES_FOLDER));
	if (folder < 0 || fstat(folder, &status) || !is_ours_alone(&status))
		return error_hint(
			error_failed(NOTES_FOLDER
				     " is a link, or not root's alone, and is not trusted"),
			"remove it; lprobe will make its own");
	notes->folder = take_fd(folder);
	return NULL;
}

void notes_lock(struct notes *notes)
{
	while (notes->folder >= 0 && flock(notes->folder, LOCK_EX) && errno == EINTR)
		;
}

void notes_close(struct notes *notes)
{
	close_descriptor(&notes->folder);
	*notes = NOTES_NONE;
}

int notes_open_file(const struct notes *notes, const char *name, int flags)
{
	_close_ int fd =
		openat(notes->folder, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	struct stat status;

	if (fd >= 0 &&
	    (fstat(fd, &status) || !S_ISREG(status.st_mode) || !is_ours_alone(&status))) {
		errno = EPERM;
		return -1;
	}
	return take_fd(fd);
}

void notes_list(const struct notes *notes, struct strings *names)
{
	if (notes->folder >= 0)
		error_ignore(file_list(NOTES_FOLDER, names));
}

void notes_read(const struct notes *notes, const char *name, struct probe_list *probes)
{
	_close_ int fd = notes_open_file(notes, name, O_RDONLY);
	_json_ struct json_object *all = NULL;
	_text_ struct text text = {};
	struct probe probe;

	if (fd < 0 || error_ignore(file_read_fd(fd, name, NOTES_SIZE_LIMIT, &text)))
		return;
	all = json_tokener_parse(text.data);
	for (size_t i = 0; i < json_count(all); i++) {
		const struct json_object *note = json_object_array_get_idx(all, i);

		if (json_object_is_type(note, json_type_object) && probe_from_note(note, &probe))
			array_push(probes, probe);
	}
}

struct error *notes_write(const struct notes *notes, const char *name, const struct probe *probes,
			  size_t count)
{
	_json_ struct json_object *all = json_object_new_array();
	_close_ int fd = -1;
	const char *text;
	struct error *err;

	for (size_t i = 0; i < count; i++)
		json_object_array_add(all, probe_to_note(&probes[i]));
	text = json_format(all, false);
	notes_remove(notes, NOTES_SCRATCH);
	fd = notes_open_file(notes, NOTES_SCRATCH, O_WRONLY | O_CREAT | O_EXCL);
	if (fd < 0)
		return error_errno(errno, "cannot write in " NOTES_FOLDER);
	err = file_write_fd(fd, "in " NOTES_FOLDER, text, strlen(text));
	if (!err && renameat(notes->folder, NOTES_SCRATCH, notes->folder, name))
		err = error_errno(errno, "cannot write " NOTES_FOLDER "/%s", name);
	if (err)
		notes_remove(notes, NOTES_SCRATCH);
	return err;
}

void notes_remove(const struct notes *notes, const char *name)
{
	unlinkat(notes->folder, name, 0);
}

char *notes_event_file(const char *group, const char *event)
{
	return xasprintf("%s:%s", group, event);
}
