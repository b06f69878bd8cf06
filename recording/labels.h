/* What the parts of a recording are called. The caller frees each `char *`; none is yet printable.
 */
#pragma once

#include "recording/recording.h"

/* The wait time of @lock that no holder accounts for. */
uint64_t lock_unknown_holder_ns(const struct rec_lock *lock);
/* The one mode that @lock was waited for in, or none. */
enum wait_mode lock_only_mode(const struct rec_lock *lock);
/* "rwsem, write" */
char *lock_kind_label(const struct rec_lock *lock);
/* What a wait for such a lock means, where its name does not say: "frozen file system". Or NULL. */
const char *lock_meaning(const char *name, enum wait_mode mode);
/* A name that holds after a reboot: no index or address. */
char *lock_lasting_name(const struct rec_lock *lock);
/* "rsync (2210)" */
char *task_label(const struct rec_task *task);
/* That, or "rsync (4 tasks)" for several of its name. */
char *tasks_label(const struct rec_task *task, size_t count);
/* "fs/namei.c:4521", or NULL. */
char *frame_source(const struct rec_frame *frame);

/* Where a task was, and the function of its program that had led there. Either may be NULL. */
struct rec_place {
	const struct rec_frame *in, *from;
};

/* The first frame past the kernel and the C library, if @stack begins in one of them; or NULL. */
const struct rec_frame *stack_program_caller(const struct rec_stack *stack);
struct rec_place stack_place(const struct rec_stack *stack);
/* "ps (4102) waited for folio.PG_locked, held by dd (88), which waited for disk I/O in f" */
char *cause_label(const struct rec_cause *cause, size_t task_count, struct rec_place place);
/* Whether the task was where it was by its own doing, and not merely caught there. */
bool state_has_place(enum rec_state state);
/* Whether it says anything at all. */
bool cause_is_known(const struct rec_cause *cause);
/* "dd waited for disk I/O in f" */
char *other_label(const struct rec_other *other, struct rec_place place);
