#include "measure/runtime_search.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "probe/user_target.h"
#include "tracefs/map_events.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/format.h"

#define RING_SIZE (64 << 10)
#define COMMAND_WORDS_MAX 64
#define PLAIN_FILES_MAX 4096
/* A program that is run again and again stays armed, and one that has ended frees its mount. */
#define UNUSED_NS (10 * NS_PER_S)
/* After that, a process is taken to have only its executable. */
#define MAPS_PATIENCE_NS (200 * NS_PER_MS)
#define SCAN_PAUSE_NS NS_PER_S

struct runtime_search {
	struct probed_files *files;
	const struct declared_waits *waits;
	const struct pid_list *pids;
	struct map_events *events;
	struct map plain_files; /* the identities of those that get no probes */
	struct map late;	/* the names of those that were said to be armed late */
	bool wants_scan;
	uint64_t scanned_ns;
};

/* Whether the file has what the wait begins at. A SPEC alone would also take a name's last parts.
 */
static bool has_beginning(const struct binary *binary, const struct spec *begin)
{
	if (!begin->provider)
		return image_unique_symbol(binary->image, begin->function);
	return array_any(marker, &binary->markers, str_equal(marker->name, begin->function));
}

static struct error *plan_runtime(struct runtime_search *search, const struct runtime *runtime,
				  struct target *target, struct wait_plan *plan)
{
	const struct binary *binary = ((struct user_target *)target)->binaries.items;

	if (binary->is_go && !image_has_pclntab(binary->image))
		return error_failed("it takes %s", runtime->requirement);
	array_for_each(wait, search->waits)
		if (wait->row && wait->row->runtime == runtime &&
		    has_beginning(binary, &wait->spec.begin))
			TRY(wait_plan_add(plan, target, NULL, wait));
	if (!plan->count && !runtime->may_lack_waits)
		return error_failed("it takes %s", runtime->requirement);
	return NULL;
}

static struct error *probe_runtime(struct runtime_search *search, const struct runtime *runtime,
				   const char *path, struct probed_program **program)
{
	_cleanup_(target_freep) struct target *target = NULL;
	_wait_plan_ struct wait_plan plan = {};

	TRY(user_target_new(path, 0, &(struct search_paths){ .symbols_suffice = true }, &target));
	TRY(plan_runtime(search, runtime, target, &plan));
	array_for_each(probe, &plan)
		TRY(probed_files_add(search->files, probe, program));
	return NULL;
}

static wait_mask types_of(const struct runtime_search *search, const struct runtime *runtime)
{
	wait_mask types = 0;

	array_for_each(wait, search->waits)
		if (wait->row && wait->row->runtime == runtime)
			types |= WAIT_BIT(wait->row->type);
	return types;
}

/* NULL unless it is a runtime's. */
static struct probed_program *examine(struct runtime_search *search, int fd, const char *name)
{
	_free_ char *path = xasprintf("/proc/self/fd/%d", fd);
	_cleanup_(elf_file_closep) struct elf_file *elf = NULL;
	struct probed_program *program = NULL;
	const struct runtime *runtime;
	struct error *err;

	if (error_ignore(elf_file_open_as(path, name, &elf)))
		return NULL;
	runtime = runtime_of_file(elf);
	if (!runtime || !types_of(search, runtime))
		return NULL;
	err = probe_runtime(search, runtime, path, &program);
	if (err)
		probed_files_remark(search->files, types_of(search, runtime),
				    "the %s locks of %s (%s)", runtime->name, path_base(name),
				    err->message);
	error_free(err);
	return program;
}

/* @pid has the file, or is 0. Returns it if it has only now got its probes. */
static struct probed_program *see_file(struct runtime_search *search, int fd, const char *name,
				       pid_t pid)
{
	struct probed_program *program, *known;
	struct file_identity identity;

	if (fd < 0 || !file_identity_of(fd, &identity))
		return NULL;
	program = known = probed_files_find(search->files, &identity);
	if (!known || !known->found) {
		if (search->plain_files.count >= PLAIN_FILES_MAX) {
			map_free(&search->plain_files);
			search->plain_files = (struct map){};
		}
		if (map_find(&search->plain_files, &identity, sizeof(identity)))
			return NULL;
		program = examine(search, fd, name);
	}
	/* One that --wait has named stays for the whole run, and needs no second look. */
	if (!program || (known && !known->found)) {
		map_add(&search->plain_files, &identity, sizeof(identity));
		return NULL;
	}
	program->found = true;
	program->user = pid;
	program->used_ns = clock_now_ns();
	return known ? NULL : program;
}

static int open_program_of(pid_t pid)
{
	_free_ char *path = process_path(pid, "exe");

	return open(path, O_PATH | O_CLOEXEC);
}

/* Only the last way takes the process's mmap_lock. */
static int open_mapped(pid_t pid, const struct mapping *mapping)
{
	for (int way = 0; way < 4; way++) {
		_free_ char *mapped = way == 3 ? mapping_access_path(pid, mapping) : NULL;
		_close_ int fd = way == 0   ? process_open_path(pid, mapping->path)
				 : way == 1 ? open_program_of(pid)
				 : way == 2 ? process_open_path(0, mapping->path)
					    : open(mapped, O_PATH | O_CLOEXEC);
		struct file_identity identity;

		if (fd >= 0 && file_identity_of(fd, &identity) &&
		    (uint32_t)identity.inode == (uint32_t)mapping->inode)
			return take_fd(fd);
	}
	return -1;
}

/* @seen has the files that this batch has already come to. */
static struct probed_program *see_mapping(struct runtime_search *search, pid_t pid,
					  const struct mapping *mapping, struct map *seen)
{
	uint64_t key[] = { mapping->device, mapping->inode };
	_close_ int fd = -1;

	if (!mapping->executable || !mapping->inode || map_find(seen, key, sizeof(key)))
		return NULL;
	fd = open_mapped(pid, mapping);
	if (fd >= 0)
		map_add(seen, key, sizeof(key));
	return see_file(search, fd, mapping->path, pid);
}

static bool is_wanted(const struct runtime_search *search, pid_t pid)
{
	return pid > 0 && (!search->pids->count || array_any(each, search->pids, *each == pid));
}

static void see_process(struct runtime_search *search, pid_t pid, struct map *seen)
{
	_cleanup_(mappings_free) struct mapping_list mappings = {};
	_close_ int program = open_program_of(pid);
	_errand_ struct errand *errand = NULL;
	const struct guarded_file *maps;
	_free_ char *name = NULL;

	if (program < 0)
		return;
	errand = process_ask_for_maps(pid);
	maps = errand_wait_for(errand, MAPS_PATIENCE_NS);
	if (maps && maps->text.data) {
		mappings_parse(maps->text.data, &mappings);
	} else {
		name = file_read_line("/proc/%d/comm", pid);
		see_file(search, program, name ?: "?", pid);
	}
	array_for_each(mapping, &mappings)
		see_mapping(search, pid, mapping, seen);
}

static bool seems_unused(const struct probed_program *program)
{
	return program->found && clock_now_ns() - program->used_ns > UNUSED_NS;
}

static void scan(struct runtime_search *search)
{
	_cleanup_(map_free) struct map seen = {};
	_array_ struct pid_list all = {};
	uint64_t start_ns = clock_now_ns();

	process_list(&all);
	array_for_each(pid, &all)
		if (is_wanted(search, *pid))
			see_process(search, *pid, &seen);
	for (size_t i = search->files->programs.count; i--;) {
		struct probed_program *program = search->files->programs.items[i];

		if (seems_unused(program) && program->used_ns < start_ns)
			probed_files_remove(search->files, program);
	}
	search->wants_scan = false;
	search->scanned_ns = clock_now_ns();
}

static void see_program_named(struct runtime_search *search, const char *command)
{
	_strings_ struct strings directories = {};

	strings_split(&directories, strchr(command, '/') ? "" : getenv("PATH") ?: "", ":");
	for (size_t i = 0; i < (directories.count ?: 1); i++) {
		_free_ char *path = directories.count
					    ? xasprintf("%s/%s", directories.items[i], command)
					    : xstrdup(command);
		_close_ int fd = open(path, O_PATH | O_CLOEXEC);

		if (fd >= 0 && !access(path, X_OK)) {
			see_file(search, fd, path, 0);
			return;
		}
	}
}

/* Any word may be a program, as after `timeout 10` or `sh -c`. A wrong guess is soon let go. */
static void see_command(struct runtime_search *search, char *const *command)
{
	_strings_ struct strings words = {};

	for (; *command; command++)
		strings_split(&words, *command, " \t\n;&|()<>'\"");
	for (size_t i = 0; i < words.count && i < COMMAND_WORDS_MAX; i++)
		see_program_named(search, words.items[i]);
}

struct error *runtime_search_open(struct probed_files *files, const struct declared_waits *waits,
				  const struct pid_list *pids, char *const *command,
				  struct runtime_search **search)
{
	*search = xcalloc(1, sizeof(**search));
	**search = (struct runtime_search){ files, waits, .pids = pids };
	TRY(map_events_open(RING_SIZE, &(*search)->events));
	scan(*search);
	if (command && !pids->count)
		see_command(*search, command);
	return NULL;
}

static void see_event(struct runtime_search *search, const struct map_event *event,
		      struct map *seen)
{
	const struct probed_program *program;
	_free_ char *name = NULL;

	search->wants_scan |= event->kind == MAP_EVENT_LOST;
	if (event->kind != MAP_EVENT_MAPPED || !is_wanted(search, event->pid))
		return;
	program = see_mapping(search, event->pid, &event->mapping, seen);
	if (!program)
		return;
	name = xstrdup(program->name);
	search->wants_scan |= probed_files_tend(search->files);
	if (search->late.count < PLAIN_FILES_MAX && map_add(&search->late, name, strlen(name)))
		probed_files_remark(
			search->files, 0,
			"%s started during the run. Its waits are counted from %s later.", name,
			format_time(clock_now_ns() - event->time_ns).text);
}

void runtime_search_step(struct runtime_search *search)
{
	_array_ struct map_event_list events = {};
	_cleanup_(map_free) struct map seen = {};

	map_events_read(search->events, &events);
	array_for_each(event, &events) {
		see_event(search, event, &seen);
		free(event->mapping.path);
	}
	array_for_each(each, &search->files->programs) {
		struct probed_program *program = *each;

		if (seems_unused(program) && program->user && process_live_thread(program->user))
			program->used_ns = clock_now_ns();
		search->wants_scan |= seems_unused(program);
	}
	if (search->wants_scan && clock_now_ns() - search->scanned_ns > SCAN_PAUSE_NS)
		scan(search);
	search->wants_scan |= probed_files_tend(search->files);
}

void runtime_search_free(struct runtime_search *search)
{
	if (!search)
		return;
	map_events_close(search->events);
	map_free(&search->plain_files);
	map_free(&search->late);
	free(search);
}
