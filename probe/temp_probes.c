#include "probe/temp_probes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "symbols/user/process.h"
#include "util/file.h"
#include "util/log.h"
#include "util/map.h"
#include "util/namespaces.h"
#include "util/progress.h"

/*
 * Containers share tracefs, but neither pids nor /run. So a run shows that it lives by a lock on
 * one byte of tracefs's directory. It also locks the note that has its group's name, and lists
 * there what it reads.
 */
#define TEMP_PROBES_PREFIX PROBE_GROUP "_"

struct temp_probes {
	const struct tracefs *tracefs;
	char *group;
	int file, mark;
	struct probe_list placed;
};

/* What a group's name says: lprobe_PID, or from a container lprobe_PID_NAMESPACE. */
struct run_id {
	uint64_t pid, pid_namespace;
};

static struct run_id run_of_group(const char *group)
{
	_free_ char *pid = xstrdup(str_after(group, TEMP_PROBES_PREFIX));
	char *separator = pid ? strchr(pid, '_') : NULL;
	struct run_id id = {};

	if (separator)
		*separator = '\0';
	if (!pid || !parse_u64(pid, 10, &id.pid) || id.pid > INT32_MAX ||
	    (separator && (!parse_u64(separator + 1, 10, &id.pid_namespace) ||
			   id.pid_namespace <= INT32_MAX || id.pid_namespace > UINT32_MAX)))
		return (struct run_id){};
	return id;
}

int temp_probes_group_pid(const char *group)
{
	return (int)run_of_group(group).pid;
}

static char *own_group(void)
{
	return in_pid_namespace() ? xasprintf(TEMP_PROBES_PREFIX "%d_%" PRIu64, getpid(),
					      namespace_of(0, "pid"))
				  : xasprintf(TEMP_PROBES_PREFIX "%d", getpid());
}

/* The run's process in our own pid namespace; 0 if it is outside. */
static pid_t find_run(const char *group)
{
	struct run_id id = run_of_group(group);
	_array_ struct pid_list all = {};

	if (!id.pid_namespace)
		return in_pid_namespace() ? 0 : (pid_t)id.pid;
	process_list(&all);
	array_for_each(pid, &all)
		if (namespace_of(*pid, "pid") == id.pid_namespace &&
		    thread_inner_id(*pid) == (pid_t)id.pid)
			return *pid;
	return 0;
}

static uint64_t mark_of(const char *group)
{
	struct run_id id = run_of_group(group);

	return id.pid_namespace << 31 | id.pid;
}

static bool run_is_alive(const struct tracefs *tracefs, const struct state_dir *state_dir,
			 const char *group)
{
	_close_ int fd = state_dir_open_file(state_dir, group, O_RDONLY);
	_free_ char *command = NULL;
	pid_t pid;

	if (tracefs && tracefs_is_marked(tracefs, mark_of(group)))
		return true;
	if (fd >= 0)
		return flock(fd, LOCK_SH | LOCK_NB) != 0;
	/* The first release sets no mark, and its notes may be in another mount namespace. */
	pid = run_of_group(group).pid_namespace ? 0 : find_run(group);
	command = pid && pid != getpid() ? file_read_line("/proc/%d/comm", pid) : NULL;
	return command && strstr(command, PROBE_GROUP);
}

/* The kernel releases a dead process's perf events a moment after its other descriptors. */
static struct error *remove_patiently(const struct tracefs *tracefs, enum probe_kind kind,
				      const char *group, const char *name, int *patience_ms)
{
	for (;;) {
		struct error *err = dynamic_remove(tracefs, kind, group, name, NULL);

		if (!err || err->errnum != EBUSY || *patience_ms <= 0)
			return err;
		error_free(err);
		usleep(20000);
		*patience_ms -= 20;
	}
}

static void warn_left(const char *group, const char *name, struct error *err)
{
	if (err)
		log_warning("%s/%s is left for the next command to remove: %s", group, name,
			    err->message);
	error_free(err);
}

struct error *journal_roll_back(const struct tracefs *tracefs, const struct state_dir *state_dir)
{
	_cleanup_(definitions_free) struct definition_list placed = {};
	_cleanup_(probe_list_free) struct probe_list pending = {};
	_cleanup_(map_free) struct map first_of_event = {};
	struct progress progress = { .what = "Rolling back" };
	bool complete = true;

	state_dir_read(state_dir, STATE_DIR_JOURNAL, &pending);
	if (pending.count)
		TRY(dynamic_list(tracefs, &placed));
	for (size_t i = pending.count; i--;)
		*map_slot_string(&first_of_event, pending.items[i].event) = &pending.items[i];
	array_for_each(each, &placed)
		progress.total += map_get_string(&first_of_event, each->name) != NULL;
	array_for_each(each, &placed) {
		const struct probe *probe = map_get_string(&first_of_event, each->name);
		struct error *err;

		while (probe && probe < pending.items + pending.count &&
		       !(str_equal(probe->event, each->name) &&
			 str_equal(probe->group, each->group) &&
			 definition_is_at(each, probe->location)))
			probe++;
		if (!probe || probe == pending.items + pending.count)
			continue;
		progress_step(&progress);
		err = dynamic_remove(tracefs, each->kind, each->group, each->name, each->location);
		complete &= !err;
		warn_left(each->group, each->name, err);
	}
	array_for_each(probe, &pending) {
		_free_ char *file = state_dir_event_file(probe->group, probe->event);

		if (!tracefs_has(tracefs, "events/%s/%s", probe->group, probe->event))
			state_dir_remove(state_dir, file);
	}
	if (complete)
		state_dir_remove(state_dir, STATE_DIR_JOURNAL);
	return NULL;
}

struct error *temp_probes_sweep_locked(const struct tracefs *tracefs,
				       const struct state_dir *state_dir)
{
	_cleanup_(definitions_free) struct definition_list placed = {};
	_strings_ struct strings files = {};
	int patience_ms = 3000;

	TRY(journal_roll_back(tracefs, state_dir));
	TRY(dynamic_list(tracefs, &placed));
	array_for_each(each, &placed)
		if (temp_probes_group_pid(each->group) &&
		    !run_is_alive(tracefs, state_dir, each->group))
			warn_left(each->group, each->name,
				  remove_patiently(tracefs, each->kind, each->group, each->name,
						   &patience_ms));
	state_dir_list(state_dir, &files);
	array_for_each(file, &files)
		if (str_equal(*file, STATE_DIR_SCRATCH) ||
		    (temp_probes_group_pid(*file) && !run_is_alive(tracefs, state_dir, *file)))
			state_dir_remove(state_dir, *file);
	return NULL;
}

struct error *temp_probes_sweep(const struct tracefs *tracefs)
{
	_state_dir_ struct state_dir state_dir = STATE_DIR_NONE;

	error_ignore(state_dir_open(&state_dir, false));
	TRY(state_dir_lock(&state_dir));
	return temp_probes_sweep_locked(tracefs, &state_dir);
}

/* A run changes only its own probes, so one that cannot wait leaves the sweeping to others. */
static struct error *sweep_in_turn(const struct tracefs *tracefs, struct state_dir *state_dir)
{
	struct error *err = state_dir_lock(state_dir);

	if (!err)
		return temp_probes_sweep_locked(tracefs, state_dir);
	if (err->errnum != ETIMEDOUT)
		return err;
	error_free(err);
	log_note("Going on without the lock, to keep to --duration.");
	return NULL;
}

struct error *temp_probes_new(const struct tracefs *tracefs, struct temp_probes **temp_probes)
{
	_free_ char *group = own_group();
	_state_dir_ struct state_dir state_dir = STATE_DIR_NONE;
	_close_ int file = -1;

	/* Without a state directory a run still works, and is known by its mark alone. */
	error_ignore(state_dir_open(&state_dir, true));
	TRY(sweep_in_turn(tracefs, &state_dir));
	file = state_dir_open_file(&state_dir, group, O_WRONLY | O_CREAT | O_APPEND);
	if (file >= 0 && flock(file, LOCK_EX | LOCK_NB))
		return error_failed("the group %s is in use by another run", group);
	*temp_probes = xcalloc(1, sizeof(**temp_probes));
	**temp_probes = (struct temp_probes){ .tracefs = tracefs,
					      .group = take(group),
					      .file = take_fd(file) };
	(*temp_probes)->mark = tracefs_mark(tracefs, mark_of((*temp_probes)->group));
	return NULL;
}

void temp_probes_free(struct temp_probes *temp_probes)
{
	_state_dir_ struct state_dir state_dir = STATE_DIR_NONE;
	struct progress progress = { .what = "Removing this run's events" };
	int patience_ms = 1000;

	if (!temp_probes)
		return;
	progress.total = temp_probes->placed.count;
	array_for_each(probe, &temp_probes->placed) {
		progress_step(&progress);
		warn_left(temp_probes->group, probe->event,
			  remove_patiently(temp_probes->tracefs, probe->kind, temp_probes->group,
					   probe->event, &patience_ms));
	}
	error_ignore(state_dir_open(&state_dir, false));
	state_dir_remove(&state_dir, temp_probes->group);
	close_descriptor(&temp_probes->file);
	close_descriptor(&temp_probes->mark);
	probe_list_free(&temp_probes->placed);
	free(temp_probes->group);
	free(temp_probes);
}

const char *temp_probes_group(const struct temp_probes *temp_probes)
{
	return temp_probes->group;
}

struct error *temp_probes_place(struct temp_probes *temp_probes, struct probe *probe)
{
	const struct probe_list *placed = &temp_probes->placed;
	_free_ char *definition = NULL;

	probe_set_text(&probe->group, temp_probes->group);
	definition = probe_definition(probe);
	if (!placed->count || placed->items[placed->count - 1].kind != probe->kind)
		TRY(dynamic_check(temp_probes->tracefs, probe->kind));
	TRY(dynamic_define(temp_probes->tracefs, probe->kind, definition));
	if (!placed->count || !str_equal(placed->items[placed->count - 1].event, probe->event))
		array_push(&temp_probes->placed,
			   (struct probe){ .kind = probe->kind, .event = xstrdup(probe->event) });
	return NULL;
}

void temp_probes_note_reader(struct temp_probes *temp_probes, const struct probe *probe)
{
	_free_ char *line = xasprintf("%s/%s\n", probe->group, probe->event);

	if (temp_probes->file >= 0)
		error_ignore(
			file_write_fd(temp_probes->file, temp_probes->group, line, strlen(line)));
}

void temp_probes_readers(struct reader_list *readers)
{
	_state_dir_ struct state_dir state_dir = STATE_DIR_NONE;
	_strings_ struct strings files = {};

	error_ignore(state_dir_open(&state_dir, false));
	state_dir_list(&state_dir, &files);
	array_for_each(name, &files) {
		_close_ int fd = temp_probes_group_pid(*name)
					 ? state_dir_open_file(&state_dir, *name, O_RDONLY)
					 : -1;
		_text_ struct text text = {};
		pid_t pid;

		if (fd < 0 || !run_is_alive(NULL, &state_dir, *name))
			continue;
		pid = find_run(*name);
		error_ignore(file_read_fd(fd, *name, 64 << 20, &text));
		for (char *rest = text.data, *line; (line = next_line(&rest));)
			array_push(readers, (struct reader){ pid, xstrdup(line) });
	}
}

void reader_list_free(struct reader_list *readers)
{
	array_for_each(reader, readers)
		free(reader->event);
	array_free(readers);
}
