/*
 * /run/lprobe: what each placed event means, the journal of an `add` in progress, and the lock
 * that lets one command at a time change probes. Only root's own plain files are trusted there.
 */
#pragma once

#include "probe/probe.h"

struct state_dir {
	int directory; /* -1 if there is none: then there is no state to read */
};

#define _state_dir_ _cleanup_(state_dir_close)
#define STATE_DIR_NONE ((struct state_dir){ .directory = -1 })

/* With @create, makes the directory. Without, its absence is no error. */
struct error *state_dir_open(struct state_dir *state_dir, bool create);
/* Waits for other commands, and says so, until a signal. Closing unlocks, and so does dying. */
struct error *state_dir_lock(struct state_dir *state_dir);
/* From now on such a wait fails with ETIMEDOUT after so long, and later ones at once. */
void state_dir_limit_wait(uint64_t ns);
void state_dir_close(struct state_dir *state_dir);

/* Opens one of the directory's files, following no link. -1 on failure, with errno set. */
int state_dir_open_file(const struct state_dir *state_dir, const char *name, int flags);
void state_dir_list(const struct state_dir *state_dir, struct strings *names);
/* Adds the probes in a file. A missing or damaged one has none. */
void state_dir_read(const struct state_dir *state_dir, const char *name, struct probe_list *probes);
struct error *state_dir_write(const struct state_dir *state_dir, const char *name,
			      const struct probe *probes, size_t count);
void state_dir_remove(const struct state_dir *state_dir, const char *name);

/* The file that describes an event. The caller frees the name. */
char *state_dir_event_file(const char *group, const char *event);
/* The probes that an `add` has set out to place, and has not finished with. */
#define STATE_DIR_JOURNAL "pending"
/* Where a file is written before it gets its name. One will do, since writers hold the lock. */
#define STATE_DIR_SCRATCH "scratch"
