/*
 * Probes that belong to one run of a command. They are in the group lprobe_PID, which in a pid
 * namespace ends with _INODE of that; if the run is killed, the next command removes them.
 */
#pragma once

#include "probe/state_dir.h"

struct temp_probes;

/* First clears up after killed commands. @tracefs must outlive the result. */
struct error *temp_probes_new(const struct tracefs *tracefs, struct temp_probes **temp_probes);
/* Removes its probes. Close their perf descriptors first. */
void temp_probes_free(struct temp_probes *temp_probes);
DEFINE_CLEANUP(struct temp_probes *, temp_probes_free)

const char *temp_probes_group(const struct temp_probes *temp_probes);
/*
 * Places @probe, after setting its group. It needs event, kind and location, and may have
 * is_return, return_slots and arguments. A second probe with the same event name joins that event.
 */
struct error *temp_probes_place(struct temp_probes *temp_probes, struct probe *probe);
/* Says that this run reads a lasting probe, so that `list` shows it and `del` can name us. */
void temp_probes_note_reader(struct temp_probes *temp_probes, const struct probe *probe);

/* Rolls back a half-done `add`, and removes the probes of runs that are dead. */
struct error *temp_probes_sweep(const struct tracefs *tracefs);
/* The same, and its first half, for a caller that holds the state directory's lock. */
struct error *temp_probes_sweep_locked(const struct tracefs *tracefs,
				       const struct state_dir *state_dir);
struct error *journal_roll_back(const struct tracefs *tracefs, const struct state_dir *state_dir);
/* The process id in the name of a run's group, as that run has it; 0 for any other group. */
int temp_probes_group_pid(const char *group);

struct reader {
	int pid;     /* 0 if it is outside our pid namespace */
	char *event; /* GROUP/EVENT */
};

struct reader_list {
	ARRAY_OF(struct reader);
};

/* Adds what the living runs have said that they read. */
void temp_probes_readers(struct reader_list *readers);
void reader_list_free(struct reader_list *readers);
