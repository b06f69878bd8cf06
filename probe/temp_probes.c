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
#define LEASE_PREFIX PROBE_GROUP "_"

struct lease {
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
	_free_ char *pid = xstrdup(str_after(group, LEASE_PREFIX));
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

int lease_group_pid(const char *group)
{
	return (int)run_of_group(group).pid;
}

static char *own_group(void)
{
	return in_pid_namespace()
		       ? xasprintf(LEASE_PREFIX "%d_%" PRIu64, getpid(), namespace_of(0, "pid"))
		       : xasprintf(LEASE_PREFIX "%d", getpid());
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

static bool run_is_alive(const struct tracefs *tracefs, const struct notes *notes,
			 const char *group)
{
	_close_ int fd = notes_open_file(notes, group, O_RDONLY);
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

struct error *journal_roll_back(const struct tracefs *tracefs, const struct notes *notes)
{
	_cleanup_(definitions_free) struct definition_list placed = {};
	_cleanup_(probe_list_free) struct probe_list pending = {};
	_cleanup_(map_free) struct map first_of_event = {};
	struct progress progress = { .what = "Rolling back" };
	bool complete = true;

	notes_read(notes, NOTES_JOURNAL, &pending);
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
		_free_ char *file = notes_event_file(probe->group, probe->event);

		if (!tracefs_has(tracefs, "events/%s/%s", probe->group, probe->event))
			notes_remove(notes, file);
	}
	if (complete)
		notes_remove(notes, NOTES_JOURNAL);
	return NULL;
}

struct error *lease_sweep_locked(const struct tracefs *tracefs, const struct notes *notes)
{
	_cleanup_(definitions_free) struct definition_list placed = {};
	_strings_ struct strings files = {};
	int patience_ms = 3000;

	TRY(journal_roll_back(tracefs, notes));
	TRY(dynamic_list(tracefs, &placed));
	array_for_each(each, &placed)
		if (lease_group_pid(each->group) && !run_is_alive(tracefs, notes, each->group))
			warn_left(each->group, each->name,
				  remove_patiently(tracefs, each->kind, each->group, each->name,
						   &patience_ms));
	notes_list(notes, &files);
	array_for_each(file, &files)
		if (str_equal(*file, NOTES_SCRATCH) ||
		    (lease_group_pid(*file) && !run_is_alive(tracefs, notes, *file)))
			notes_remove(notes, *file);
	return NULL;
}

struct error *lease_sweep(const struct tracefs *tracefs)
{
	_notes_ struct notes notes = NOTES_NONE;

	error_ignore(notes_open(&notes, false));
	TRY(notes_lock(&notes));
	return lease_sweep_locked(tracefs, &notes);
}

/* A run changes only its own probes, so one that cannot wait leaves the sweeping to others. */
static struct error *sweep_in_turn(const struct tracefs *tracefs, struct notes *notes)
{
	struct error *err = notes_lock(notes);

	if (!err)
		return lease_sweep_locked(tracefs, notes);
	if (err->errnum != ETIMEDOUT)
		return err;
	error_free(err);
	log_note("Going on without the lock, to keep to --duration.");
	return NULL;
}

struct error *lease_new(const struct tracefs *tracefs, struct lease **lease)
{
	_free_ char *group = own_group();
	_notes_ struct notes notes = NOTES_NONE;
	_close_ int file = -1;

	/* Without notes a run still works, and is known by its mark alone. */
	error_ignore(notes_open(&notes, true));
	TRY(sweep_in_turn(tracefs, &notes));
	file = notes_open_file(&notes, group, O_WRONLY | O_CREAT | O_APPEND);
	if (file >= 0 && flock(file, LOCK_EX | LOCK_NB))
		return error_failed("the group %s is in use by another run", group);
	*lease = xcalloc(1, sizeof(**lease));
	**lease = (struct lease){ .tracefs = tracefs, .group = take(group), .file = take_fd(file) };
	(*lease)->mark = tracefs_mark(tracefs, mark_of((*lease)->group));
	return NULL;
}

void lease_free(struct lease *lease)
{
	_notes_ struct notes notes = NOTES_NONE;
	struct progress progress = { .what = "Removing this run's events" };
	int patience_ms = 1000;

	if (!lease)
		return;
	progress.total = lease->placed.count;
	array_for_each(probe, &lease->placed) {
		progress_step(&progress);
		warn_left(lease->group, probe->event,
			  remove_patiently(lease->tracefs, probe->kind, lease->group, probe->event,
					   &patience_ms));
	}
	error_ignore(notes_open(&notes, false));
	notes_remove(&notes, lease->group);
	close_descriptor(&lease->file);
	close_descriptor(&lease->mark);
	probe_list_free(&lease->placed);
	free(lease->group);
	free(lease);
}

const char *lease_group(const struct lease *lease)
{
	return lease->group;
}

struct error *lease_place(struct lease *lease, struct probe *probe)
{
	const struct probe_list *placed = &lease->placed;
	_free_ char *definition = NULL;

	probe_set_text(&probe->group, lease->group);
	definition = probe_definition(probe);
	if (!placed->count || placed->items[placed->count - 1].kind != probe->kind)
		TRY(dynamic_check(lease->tracefs, probe->kind));
	TRY(dynamic_define(lease->tracefs, probe->kind, definition));
	if (!placed->count || !str_equal(placed->items[placed->count - 1].event, probe->event))
		array_push(&lease->placed,
			   (struct probe){ .kind = probe->kind, .event = xstrdup(probe->event) });
	return NULL;
}

void lease_note_reader(struct lease *lease, const struct probe *probe)
{
	_free_ char *line = xasprintf("%s/%s\n", probe->group, probe->event);

	if (lease->file >= 0)
		error_ignore(file_write_fd(lease->file, lease->group, line, strlen(line)));
}

void lease_readers(struct reader_list *readers)
{
	_notes_ struct notes notes = NOTES_NONE;
	_strings_ struct strings files = {};

	error_ignore(notes_open(&notes, false));
	notes_list(&notes, &files);
	array_for_each(name, &files) {
		_close_ int fd =
			lease_group_pid(*name) ? notes_open_file(&notes, *name, O_RDONLY) : -1;
		_text_ struct text text = {};
		pid_t pid;

		if (fd < 0 || !run_is_alive(NULL, &notes, *name))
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
