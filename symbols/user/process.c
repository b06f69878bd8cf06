#include "symbols/user/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/namespaces.h"

/* Nothing is being measured yet, and there is no answer without it. */
#define PLANNING_PATIENCE_NS (5 * NS_PER_S)

/* "START-END rwxp OFFSET MAJOR:MINOR INODE   PATH" */
static bool parse_mapping(char *at, struct mapping *mapping)
{
	unsigned int major;

	mapping->start = strtoull(at, &at, 16);
	if (*at != '-')
		return false;
	mapping->end = strtoull(at + 1, &at, 16);
	if (strlen(at) < strlen(" rwxp "))
		return false;
	mapping->executable = at[3] == 'x';
	mapping->file_offset = strtoull(at + strlen(" rwxp"), &at, 16);
	major = strtoul(at, &at, 16);
	if (*at != ':')
		return false;
	mapping->device = makedev(major, strtoul(at + 1, &at, 16));
	mapping->inode = strtoull(at, &at, 10);
	at += strspn(at, " ");
	mapping->deleted = str_ends(at, DELETED_MARK);
	mapping->path = xstrndup(at, strlen(at) - (mapping->deleted ? strlen(DELETED_MARK) : 0));
	return true;
}

void mappings_parse(char *text, struct mapping_list *mappings)
{
	struct mapping mapping;

	for (char *line; (line = next_line(&text));)
		if (parse_mapping(line, &mapping))
			array_push(mappings, mapping);
}

static void list_numbers(const char *directory, struct pid_list *numbers)
{
	_strings_ struct strings names = {};
	uint64_t number;

	error_ignore(file_list(directory, &names));
	array_for_each(name, &names)
		if (parse_u64(*name, 10, &number))
			array_push(numbers, (pid_t)number);
}

void process_list(struct pid_list *pids)
{
	list_numbers("/proc", pids);
}

void process_threads(pid_t pid, struct pid_list *tids)
{
	_free_ char *directory = xasprintf("/proc/%d/task", pid);

	list_numbers(directory, tids);
}

/* The last number on a line of a thread's status, or 0. */
static pid_t status_number(pid_t tid, const char *key)
{
	_free_ char *path = xasprintf("/proc/%d/status", tid);
	_text_ struct text status = {};

	error_ignore(file_read(path, &status));
	for (char *rest = status.data, *line; (line = next_line(&rest));)
		if (str_starts(line, key) && strchr(line, '\t'))
			return (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
	return 0;
}

pid_t process_of_thread(pid_t tid)
{
	return status_number(tid, "Tgid:") ?: tid;
}

pid_t thread_inner_id(pid_t tid)
{
	return status_number(tid, "NSpid:");
}

static bool thread_is_live(pid_t tid)
{
	_free_ char *root = xasprintf("/proc/%d/root", tid);
	char first;

	return readlink(root, &first, 1) > 0 || errno != ENOENT;
}

pid_t process_live_thread(pid_t pid)
{
	_array_ struct pid_list threads = {};

	if (thread_is_live(pid))
		return pid;
	process_threads(pid, &threads);
	array_for_each(tid, &threads)
		if (thread_is_live(*tid))
			return *tid;
	return 0;
}

char *process_path(pid_t pid, const char *name)
{
	return xasprintf("/proc/%d/%s", process_live_thread(pid) ?: pid, name);
}

static void read_guarded(void *data)
{
	struct guarded_file *file = data;
	_free_ char *path = process_path(file->pid, file->name);
	_close_ int fd = file->size ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	_free_ char *bytes = xcalloc(1, file->size + 1);

	if (!file->size)
		file->err = file_read(path, &file->text);
	else if (pread(fd, bytes, file->size, (off_t)file->offset) == (ssize_t)file->size)
		text_add_bytes(&file->text, bytes, file->size);
	file->read_ns = clock_now_ns();
}

static void release_guarded(void *data)
{
	struct guarded_file *file = data;

	text_free(&file->text);
	error_free(file->err);
	free(file);
}

static struct errand *start_reading(struct guarded_file file, uint64_t patience_ns)
{
	return errand_start((struct errand_plan){ read_guarded, release_guarded,
						  xmemdup(&file, sizeof(file)), file.pid,
						  patience_ns });
}

struct errand *process_ask_for_maps(pid_t pid)
{
	return start_reading((struct guarded_file){ pid, .name = "maps" }, PROCESS_PATIENCE_NS);
}

struct error *process_mappings(pid_t pid, struct mapping_list *mappings)
{
	_errand_ struct errand *errand = NULL;
	struct guarded_file *file;

	if (!file_exists("/proc/%d", pid))
		return error_new(ERROR_NOT_FOUND, "there is no process %d", pid);
	errand = start_reading((struct guarded_file){ pid, .name = "maps" }, PLANNING_PATIENCE_NS);
	file = errand_wait(errand);
	if (!file)
		return error_hint(
			error_failed("cannot read what process %d maps: its mmap_lock stays held",
				     pid),
			"`lprobe contention` shows who holds it");
	TRY(take(file->err));
	mappings_parse(file->text.data, mappings);
	return NULL;
}

/* Not process_vm_readv(), whose wait for the mmap_lock not even a fatal signal ends. */
bool process_read(pid_t pid, uint64_t address, void *into, size_t size)
{
	_errand_ struct errand *errand = start_reading(
		(struct guarded_file){ pid, "mem", address, .size = size }, PROCESS_PATIENCE_NS);
	const struct guarded_file *file = errand_wait(errand);

	if (!size || !file || file->text.length != size)
		return false;
	memcpy(into, file->text.data, size);
	return true;
}

void mappings_free(struct mapping_list *mappings)
{
	array_for_each(mapping, mappings)
		free(mapping->path);
	array_free(mappings);
}

char *mapping_access_path(pid_t pid, const struct mapping *mapping)
{
	_free_ char *name =
		xasprintf("map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);

	return process_path(pid, name);
}

pid_t path_process(const char *path, const char **name)
{
	const char *number = str_after(path, "/proc/");
	char *rest = NULL;
	long pid = number ? strtol(number, &rest, 10) : 0;

	if (pid <= 0 || pid > INT32_MAX || *rest != '/')
		return 0;
	*name = rest + 1;
	return (pid_t)pid;
}

/* Once a process's first thread has exited, its links in /proc lead nowhere, but the others' do. */
static int open_own_path(const char *path)
{
	int fd = namespaces_open(path, O_PATH | O_CLOEXEC), failure = errno;
	_strings_ struct strings threads = {};
	_free_ char *tasks = NULL, *opened = NULL;
	_close_ int directory = -1;
	const char *name;
	pid_t pid = fd < 0 ? path_process(path, &name) : 0;

	if (!pid)
		return fd;
	tasks = xasprintf("/proc/%d/task", pid);
	directory = namespaces_open(tasks, O_PATH | O_CLOEXEC);
	opened = xasprintf("/proc/self/fd/%d", directory);
	error_ignore(file_list(opened, &threads));
	for (size_t i = 0; fd < 0 && i < threads.count; i++) {
		_free_ char *other = xasprintf("/proc/%s/%s", threads.items[i], name);

		fd = namespaces_open(other, O_PATH | O_CLOEXEC);
	}
	errno = failure;
	return fd;
}

struct guarded_link {
	char *path;
	bool as_started; /* see namespaces_open() */
	int fd, failure;
};

static void follow_link(void *data)
{
	struct guarded_link *link = data;

	link->fd =
		link->as_started ? open_own_path(link->path) : open(link->path, O_PATH | O_CLOEXEC);
	link->failure = errno;
}

static void release_link(void *data)
{
	struct guarded_link *link = data;

	close_descriptor(&link->fd);
	free(link->path);
	free(link);
}

/* To follow a link in map_files takes the process's mmap_lock. */
static int open_map_file(pid_t pid, const char *path, bool as_started)
{
	struct guarded_link *link = xmemdup(
		&(struct guarded_link){ xstrdup(path), as_started, .fd = -1 }, sizeof(*link));
	struct errand *errand = errand_start(
		(struct errand_plan){ follow_link, release_link, link, pid, PLANNING_PATIENCE_NS });
	bool done = errand_wait(errand);
	int fd = done ? take_fd(link->fd) : -1, failure = done ? link->failure : ETIMEDOUT;

	errand_drop(errand);
	errno = failure;
	return fd;
}

int mapping_open(pid_t pid, const struct mapping *mapping)
{
	_free_ char *path = mapping_access_path(pid, mapping);

	return open_map_file(pid, path, false);
}

int process_open_path(pid_t pid, const char *path)
{
	/* Through /proc/PID/root alone, a link to an absolute path would lead back to our root. */
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	_free_ char *start_path = NULL;
	_close_ int start = -1;
	const char *name;
	pid_t named = pid ? 0 : path_process(path, &name);

	if (named && str_starts(name, "map_files/"))
		return open_map_file(named, path, true);
	if (!pid)
		return open_own_path(path);
	start_path = process_path(pid, path[0] == '/' ? "root" : "cwd");
	start = open(start_path, O_PATH | O_CLOEXEC);
	if (path[0] != '/')
		how.resolve = 0;
	return start < 0 ? -1 : (int)syscall(SYS_openat2, start, path, &how, sizeof(how));
}

char *process_getenv(pid_t pid, const char *name)
{
	_free_ char *prefix = xasprintf("%s=", name);
	_errand_ struct errand *errand = NULL;
	const struct guarded_file *file;

	if (!pid)
		return xstrdup(getenv(name));
	errand = start_reading((struct guarded_file){ pid, .name = "environ" },
			       PLANNING_PATIENCE_NS);
	file = errand_wait(errand);
	for (size_t at = 0; file && at < file->text.length; at += strlen(file->text.data + at) + 1)
		if (str_starts(file->text.data + at, prefix))
			return xstrdup(file->text.data + at + strlen(prefix));
	return NULL;
}
