#include "tracefs/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "util/file.h"
#include "util/namespaces.h"

struct tracefs {
	char *path;
};

char *kernel_lockdown(void)
{
	_free_ char *modes = file_read_line("/sys/kernel/security/lockdown");
	const char *chosen = modes ? strchr(modes, '[') : NULL;

	if (!chosen || str_starts(chosen, "[none]"))
		return NULL;
	return xstrndup(chosen + 1, strcspn(chosen + 1, "]"));
}

struct error *tracefs_explain_denial(struct error *err)
{
	_free_ char *lockdown = NULL;

	if (err->errnum != EPERM && err->errnum != EACCES)
		return err;
	if (geteuid())
		return error_hint(error_wrap(err, "only root may use probes"), "run it with sudo");
	if (in_user_namespace())
		return error_hint(
			error_wrap(err, "the kernel allows no tracing from a user namespace"),
			"run it as the machine's own root");
	lockdown = kernel_lockdown();
	if (str_equal(lockdown, "confidentiality") || (!lockdown && err->errnum == EPERM))
		return error_hint(
			error_wrap(err,
				   lockdown
					   ? "kernel lockdown (confidentiality) forbids probes"
					   : "kernel lockdown or a security policy forbids probes"),
			"boot with lockdown=integrity or lockdown=none; under Secure Boot, "
			"`mokutil --disable-validation` lifts it");
	return error_hint(err, "a container needs CAP_SYS_ADMIN and tracefs mounted writable");
}

static bool is_tracefs(const char *path)
{
	_free_ char *inside = xasprintf("%s/.", path); /* which also sets off debugfs's automount */
	struct statfs status;

	return !statfs(inside, &status) && status.f_type == TRACEFS_MAGIC;
}

static char *find_mount(void)
{
	FILE *mounts;
	const struct mntent *mount;
	char *found = NULL;

	if (is_tracefs("/sys/kernel/tracing"))
		return xstrdup("/sys/kernel/tracing");
	mounts = setmntent("/proc/self/mounts", "re");
	while (mounts && !found && (mount = getmntent(mounts))) {
		_free_ char *path = NULL;

		if (str_equal(mount->mnt_type, "tracefs"))
			path = xstrdup(mount->mnt_dir);
		else if (str_equal(mount->mnt_type, "debugfs"))
			path = xasprintf("%s/tracing", mount->mnt_dir);
		if (path && is_tracefs(path))
			found = take(path);
	}
	if (mounts)
		endmntent(mounts);
	return found;
}

struct error *tracefs_open(struct tracefs **tracefs)
{
	_free_ char *path = find_mount(), *lockdown = kernel_lockdown();
	_text_ struct text known = {};

	if (geteuid() && (!path || faccessat(AT_FDCWD, path, R_OK | X_OK, AT_EACCESS)))
		return tracefs_explain_denial(error_errno(EACCES, "cannot open tracefs"));
	if (str_equal(lockdown, "confidentiality"))
		return tracefs_explain_denial(error_errno(EPERM, "cannot open tracefs"));
	if (path) {
		*tracefs = xcalloc(1, sizeof(**tracefs));
		(*tracefs)->path = take(path);
		return NULL;
	}
	if (!error_ignore(file_read("/proc/filesystems", &known)) && !strstr(known.data, "tracefs"))
		return error_hint(error_new(ERROR_UNSUPPORTED,
					    "this kernel has no tracefs, and so no kprobes"),
				  "use one built with CONFIG_FTRACE and CONFIG_KPROBE_EVENTS");
	return error_hint(error_new(ERROR_NOT_FOUND, "tracefs is not mounted"),
			  "mount it with: mount -t tracefs tracefs /sys/kernel/tracing");
}

void tracefs_close(struct tracefs *tracefs)
{
	if (tracefs)
		free(tracefs->path);
	free(tracefs);
}

const char *tracefs_path(const struct tracefs *tracefs)
{
	return tracefs->path;
}

/* Every mount of tracefs has the same directory, and a lock on that means nothing to ftrace. */
static int lock_byte(const struct tracefs *tracefs, int command, struct flock *lock)
{
	_close_ int fd = open(tracefs->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	lock->l_len = 1;
	return fd < 0 || fcntl(fd, command, lock) ? -1 : take_fd(fd);
}

int tracefs_mark(const struct tracefs *tracefs, uint64_t number)
{
	return lock_byte(tracefs, F_OFD_SETLK,
			 &(struct flock){ .l_type = F_RDLCK, .l_start = (off_t)number });
}

bool tracefs_is_marked(const struct tracefs *tracefs, uint64_t number)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = (off_t)number };
	_close_ int fd = lock_byte(tracefs, F_OFD_GETLK, &lock);

	return fd >= 0 && lock.l_type != F_UNLCK;
}

bool tracefs_has(const struct tracefs *tracefs, const char *format, ...)
{
	_free_ char *relative = FORMAT_ARGUMENTS(format);

	return file_exists("%s/%s", tracefs->path, relative);
}

struct error *tracefs_read(const struct tracefs *tracefs, struct text *into, const char *format,
			   ...)
{
	_free_ char *relative = FORMAT_ARGUMENTS(format);
	_free_ char *path = xasprintf("%s/%s", tracefs->path, relative);
	struct error *err = file_read(path, into);

	return err ? tracefs_explain_denial(err) : NULL;
}

struct error *tracefs_event_id(const struct tracefs *tracefs, const char *group, const char *name,
			       uint64_t *id)
{
	_text_ struct text text = {};
	char *rest;

	TRY(tracefs_read(tracefs, &text, "events/%s/%s/id", group, name));
	rest = text.data;
	if (!parse_u64(next_line(&rest) ?: "", 10, id))
		return error_failed("tracefs gives no id for %s/%s", group, name);
	return NULL;
}

void tracefs_event_instances(const struct tracefs *tracefs, const char *group, const char *name,
			     struct strings *instances)
{
	_free_ char *directory = xasprintf("%s/instances", tracefs->path);
	_strings_ struct strings names = {};

	strings_add(&names, "");
	error_ignore(file_list(directory, &names));
	array_for_each(instance, &names) {
		_free_ char *state = file_read_line("%s/%s/events/%s/%s/enable",
						    **instance ? directory : tracefs->path,
						    *instance, group, name);

		/* A star means that a trigger keeps it armed. */
		if (state && !str_equal(state, "0"))
			strings_add(instances, *instance);
	}
}
