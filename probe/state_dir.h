/*
 * /run/lprobe: what each placed event means, the journal of an `add` in progress, and the lock
 * that lets one command at a time change probes. Only root's own plain files are trusted there.
 */
#pragma once

#include "probe/probe.h"

struct notes {
	int folder; /* -1 if there is none: then there are no notes to read */
};

#define _notes_ _cleanup_(notes_close)
#define NOTES_NONE ((struct notes){ .folder = -1 })

/* With @create, makes the folder. Without, its absence is no error. */
struct error *notes_open(struct notes *notes, bool create);
/* Waits for other commands, and says so, until a signal. Closing unlocks, and so does dying. */
struct error *notes_lock(struct notes *notes);
/* From now on such a wait fails with ETIMEDOUT after so long, and later ones at once. */
void notes_limit_wait(uint64_t ns);
void notes_close(struct notes *notes);

/* Opens one of the folder's files, following no link. -1 on failure, with errno set. */
int notes_open_file(const struct notes *notes, const char *name, int flags);
void notes_list(const struct notes *notes, struct strings *names);
/* Adds the probes in a file. A missing or damaged one has none. */
void notes_read(const struct notes *notes, const char *name, struct probe_list *probes);
struct error *notes_write(const struct notes *notes, const char *name, const struct probe *probes,
			  size_t count);
void notes_remove(const struct notes *notes, const char *name);

/* The file that describes an event. The caller frees the name. */
char *notes_event_file(const char *group, const char *event);
/* The probes that an `add` has set out to place, and has not finished with. */
#define NOTES_JOURNAL "pending"
/* Where a file is written before it gets its name. One will do, since writers hold the lock. */
#define NOTES_SCRATCH "scratch"
