/* Writing a whole file where the user said: through links, and to devices and pipes. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "util/file.h"
#include "util/interrupt.h"
#include "util/stream.h"

#define LINKS_MAX 40

struct destination {
	char *path; /* where the links lead */
	char *directory;
	struct stat status;
	bool exists;
	bool in_place;	/* a device, a pipe, or a file that some process has open as a descriptor */
	int descriptor; /* the one of ours that it names, as /dev/stdout does, or -1 */
};

static void destination_free(struct destination *destination)
{
	free(take(destination->path));
	free(take(destination->directory));
}

/* Takes @path. */
static void move_to(struct destination *destination, char *path)
{
	_free_ char *copy = xstrdup(path);

	destination_free(destination);
	*destination = (struct destination){ .path = path,
					     .directory = xstrdup(dirname(copy)),
					     .descriptor = -1 };
}

/* The rule of fs.protected_symlinks, which does not see a link that is followed by readlink(). */
static bool may_follow(const struct stat *link, const struct stat *directory)
{
	return (directory->st_mode & (S_ISVTX | S_IWOTH)) != (S_ISVTX | S_IWOTH) ||
	       link->st_uid == geteuid() || link->st_uid == directory->st_uid;
}

/* A link in /proc stands for an open file, whatever its text says. */
static bool note_open_file(struct destination *destination, const struct stat *directory)
{
	struct statfs filesystem;
	struct stat ours;
	uint64_t number;

	if (statfs(destination->directory, &filesystem) || filesystem.f_type != PROC_SUPER_MAGIC)
		return false;
	destination->exists = destination->in_place = true;
	if (!stat("/proc/self/fd", &ours) && ours.st_dev == directory->st_dev &&
	    ours.st_ino == directory->st_ino &&
	    parse_u64(path_base(destination->path), 10, &number))
		destination->descriptor = (int)number;
	return true;
}

/* Returns 0 or an errno. */
static int resolve(const char *path, struct destination *destination)
{
	struct stat *status = &destination->status;

	move_to(destination, xstrdup(path));
	for (int links = 0; links < LINKS_MAX; links++) {
		char target[PATH_MAX] = "";
		struct stat directory;

		if (str_ends(destination->path, "/"))
			return EISDIR;
		if (lstat(destination->path, status))
			return errno == ENOENT ? 0 : errno;
		if (!S_ISLNK(status->st_mode)) {
			destination->exists = true;
			destination->in_place = !S_ISREG(status->st_mode);
			return S_ISDIR(status->st_mode)	   ? EISDIR
			       : S_ISSOCK(status->st_mode) ? ENXIO
							   : 0;
		}
		if (stat(destination->directory, &directory))
			return errno;
		if (note_open_file(destination, &directory))
			return 0;
		if (!may_follow(status, &directory))
			return EACCES;
		if (readlink(destination->path, target, sizeof(target) - 1) < 0)
			return errno;
		move_to(destination, target[0] == '/'
					     ? xstrdup(target)
					     : xasprintf("%s/%s", destination->directory, target));
	}
	return ELOOP;
}

static struct error *cannot_write(const char *path, int errnum)
{
	struct error *err;

	if (errnum != ETIMEDOUT && errnum != EINTR)
		return errnum ? error_errno(errnum, "cannot write %s", path) : NULL;
	err = error_failed("cannot write %s: nothing is reading it", path);
	err->errnum = errnum;
	return err;
}

struct error *file_check_writable(const char *path)
{
	_cleanup_(destination_free) struct destination to = {};

	TRY(cannot_write(path, resolve(path, &to)));
	if (to.descriptor >= 0)
		return cannot_write(
			path, (fcntl(to.descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY ? EBADF : 0);
	if (faccessat(AT_FDCWD, to.in_place ? to.path : to.directory, W_OK, AT_EACCESS))
		return cannot_write(path, errno);
	return NULL;
}

bool file_is_replaceable(const char *path)
{
	_cleanup_(destination_free) struct destination to = {};

	return !resolve(path, &to) && !to.in_place;
}

static int write_and_close(int opened, const void *bytes, size_t size, int patience_ms)
{
	_close_ int fd = opened;
	size_t done = 0;

	return fd < 0 ? errno : stream_write(fd, bytes, size, patience_ms, &done);
}

/* The new file gets the old one's mode, and its owner too where that is allowed. */
static int copy_permissions(int fd, const struct destination *to)
{
	mode_t mask = umask(0);

	umask(mask);
	if (to->exists && fchown(fd, to->status.st_uid, to->status.st_gid))
		error_ignore(error_errno(errno, "cannot keep the owner of %s", to->path));
	return fchmod(fd, to->exists ? to->status.st_mode & 0777 : 0666 & ~mask);
}

static int write_and_rename(const struct destination *to, const void *bytes, size_t size)
{
	_free_ char *scratch = xasprintf("%s/.lprobe.XXXXXX", to->directory);
	_close_ int fd = mkostemp(scratch, O_CLOEXEC);
	size_t done = 0;
	int failure;

	if (fd < 0)
		return errno;
	failure = stream_write(fd, bytes, size, STREAM_FOREVER, &done);
	if (!failure && (copy_permissions(fd, to) || fsync(fd) || rename(scratch, to->path)))
		failure = errno;
	if (failure)
		unlink(scratch);
	/* A file that is mounted by itself, as into a container, can only be overwritten. */
	if (failure == EBUSY)
		return write_and_close(open(to->path, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_CLOEXEC),
				       bytes, size, STREAM_FOREVER);
	return failure;
}

struct error *file_replace_within(const char *path, const void *bytes, size_t size, int patience_ms)
{
	_cleanup_(destination_free) struct destination to = {};
	bool was_deferred = interrupt_is_deferred();
	int failure;

	TRY(cannot_write(path, resolve(path, &to)));
	if (to.in_place) {
		int fd =
			to.descriptor >= 0 ? dup(to.descriptor) : stream_open(to.path, patience_ms);

		return cannot_write(path, write_and_close(fd, bytes, size, patience_ms));
	}
	interrupt_defer(); /* so that no scratch file stays */
	failure = write_and_rename(&to, bytes, size);
	if (!was_deferred)
		interrupt_allow();
	return cannot_write(path, failure);
}

struct error *file_replace(const char *path, const void *bytes, size_t size)
{
	return file_replace_within(path, bytes, size, STREAM_FOREVER);
}
