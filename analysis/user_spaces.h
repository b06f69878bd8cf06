/* What an address meant in a process at some moment, also after that process has gone. */
#pragma once

#include "analysis/user_objects.h"

struct spaces;
/* One process between two execs. */
struct space;

struct user_place {
	struct object *object; /* NULL if the address is in no file that can be read */
	struct site site;
};

/*
 * Follows all processes. The maps of those in @pids, or with none of all, are read at once, in
 * case they exit. The caller frees it, also on failure.
 */
struct error *spaces_open(const uint64_t *pids, size_t pid_count, const struct search_paths *paths,
			  struct spaces **spaces);
/* The same, but it reads only the maps that are asked for, and only space_is_ready() waits. */
struct error *spaces_open_lazily(const struct search_paths *paths, struct spaces **spaces);
void spaces_free(struct spaces *spaces);
/*
 * Catches up, and returns the time up to which all is known. Ask about a moment before the second
 * next call: after that, what has ended and was never asked about is forgotten.
 */
uint64_t spaces_update(struct spaces *spaces);
/* It is kept until spaces_release(). */
struct space *spaces_find(struct spaces *spaces, pid_t pid, uint64_t time_ns);
/* For a long run: let all go, keep those that are still needed, and forget the rest with their
 * files. */
void spaces_release(struct spaces *spaces);
void space_keep(struct space *space);
void spaces_forget(struct spaces *spaces);
typedef void code_visitor(void *data, struct space *space, pid_t pid, const struct mapping *code);
/* Visits all the code of each living process that is new, or has mapped more, since the last call.
 */
void spaces_visit_new_code(struct spaces *spaces, code_visitor *visit, void *data);
/* Whether its maps have come. They never do while its mmap_lock is held, or wanted, for writing. */
bool space_is_ready(struct space *space, uint64_t patience_ns);
bool space_has_ended(const struct space *space);

struct user_place space_code(struct space *space, uint64_t time_ns, struct address address);
/* Likewise for an address among a file's variables. */
struct user_place space_data(struct space *space, uint64_t time_ns, struct address address);
