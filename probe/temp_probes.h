/*
 * Probes that belong to one run of a command. They are in the group lprobe_PID, which in a pid
 * namespace ends with _INODE of that; if the run is killed, the next command removes them.
 */
#pragma once

#include "probe/state_dir.h"

struct lease;

/* First clears up after killed commands. @tracefs must outlive the lease. */
struct error *lease_new(const struct tracefs *tracefs, struct lease **lease);
/* Removes its probes. Close their perf descriptors first. */
void lease_free(struct lease *lease);
DEFINE_CLEANUP(struct lease *, lease_free)

const char *lease_group(const struct lease *lease);
/*
 * Places @probe, after setting its group. It needs event, kind and location, and may have
 * is_return, return_slots and arguments. A second probe with the same event name joins that event.
 */
struct error *lease_place(struct lease *lease, struct probe *probe);
/* Says that this run reads a lasting probe, so that `list` shows it and `del` can name us. */
void lease_note_reader(struct lease *lease, const struct probe *probe);

/* Rolls back a half-done `add`, and removes the probes of runs that are dead. */
struct error *lease_sweep(const struct tracefs *tracefs);
/* The same, and its first half, for a caller that holds the notes' lock. */
struct error *lease_sweep_locked(const struct tracefs *tracefs, const struct notes *notes);
struct error *journal_roll_back(const struct tracefs *tracefs, const struct notes *notes);
/* The process id in the name of a run's group, as that run has it; 0 for any other group. */
int lease_group_pid(const char *group);

struct reader {
	int pid;     /* 0 if it is outside our pid namespace */
	char *event; /* GROUP/EVENT */
};

struct reader_list {
	ARRAY_OF(struct reader);
};

/* Adds what the living runs have said that they read. */
void lease_readers(struct reader_list *readers);
void reader_list_free(struct reader_list *readers);
