#include "locks/hooks.h"

#include <string.h>

#include "util/text.h"

/* A row leaves out the columns that it has no use for. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

const struct hook hooks[] = {
	{ "io_schedule", NULL, "waits for folios, and for a buffer's I/O", WAIT_FOLIO,
	  .object = OBJECT_ENTRY_ON_STACK, .more_types = WAIT_BIT(WAIT_BUFFER) },
	{ "__wait_on_bit_lock", NULL, "buffer locks and other bit locks", WAIT_BIT_LOCK,
	  .object = OBJECT_BIT_ENTRY, .more_types = WAIT_BIT(WAIT_BUFFER) },
	{ "__lock_sock", NULL, "the locks of sockets", WAIT_SOCKET, .part = PART_SOCKET,
	  .queue = "sock sk_lock wq" },
	{ "__locks_insert_block", NULL, "flock, POSIX and OFD locks", WAIT_FILE_LOCK,
	  .object = OBJECT_FILE_LOCK, .gives_up_in = "__locks_delete_block locks_delete_block",
	  .sleeps_in = "*_lock_inode_wait do_lock_file_wait fcntl_setlk*" },

	{ "wait_transaction_locked", "jbd2", "waits for a jbd2 transaction", WAIT_JOURNAL,
	  .part = PART_JBD2_TRANSACTION, .queue = "journal_s j_wait_transaction_locked" },
	{ "jbd2_log_wait_commit", "jbd2", "waits for a jbd2 commit", WAIT_JOURNAL,
	  .part = PART_JBD2_COMMIT, .flags = HOOK_MAY_NOT_WAIT,
	  .queue = "journal_s j_wait_done_commit" },
	{ "__jbd2_log_wait_for_space", "jbd2", "waits for space in a jbd2 journal", WAIT_JOURNAL,
	  .part = PART_JBD2_SPACE, .flags = HOOK_MAY_NOT_WAIT },
	{ "xlog_grant_head_wait", "xfs", "waits for space in XFS's log", WAIT_JOURNAL,
	  .part = PART_XFS_RESERVE },
	{ "xfs_log_force", "xfs", "forces of XFS's whole log", WAIT_JOURNAL, .part = PART_XFS_FORCE,
	  .object = OBJECT_SYNC_IN_SECOND, .flags = HOOK_MAY_NOT_WAIT },
	{ "xfs_log_force_seq xfs_log_force_lsn", "xfs", "forces of XFS's log for one file",
	  WAIT_JOURNAL, .part = PART_XFS_FORCE, .object = OBJECT_SYNC_IN_THIRD,
	  .flags = HOOK_MAY_NOT_WAIT },

	{ "percpu_down_write", NULL, "a percpu-rwsem's writer that waits for readers",
	  WAIT_PERCPU_RWSEM, WAIT_WRITE },
	{ "rwsem_down_write_slowpath", NULL, "a writer's spinning on an rwsem", WAIT_RWSEM,
	  WAIT_WRITE, .flags = HOOK_SPINS_FIRST, .need = NEEDED_FOR_RWSEM_SPINNING },
	{ "native_queued_spin_lock_slowpath queued_spin_lock_slowpath", NULL,
	  "spinlocks, since this virtual machine has no paravirtual ones", WAIT_SPINLOCK,
	  .need = NEEDED_FOR_GUEST_SPINLOCKS },
	{},
};

/* Globs with spaces between, for names without their leading underscores. */
static const char *const waiting_functions[WAIT_TYPE_COUNT] = {
	[WAIT_FOLIO] = "folio_wait_* folio_put_wait_locked folio_lock* lock_page* wait_on_page_* "
		       "wait_on_*page_locked* put_and_wait_on_page_locked wait_for_stable_page "
		       "*_entry_wait_on_locked",
	[WAIT_BUFFER] = "lock_buffer wait_on_buffer wait_on_bit*",
	[WAIT_BIT_LOCK] = "wait_on_bit*",
	[WAIT_SOCKET] = "lock_sock*",
	[WAIT_JOURNAL] = "wait_transaction_locked jbd2_log_wait_* jbd2_complete_transaction "
			 "xlog_grant_head_* xfs_log_force* xlog_force_* xlog_wait* xlog_cil_force*",
	[WAIT_FILE_LOCK] = "locks_insert_block *_lock_inode *_lock_inode_wait posix_lock_file "
			   "vfs_lock_file *_lock_file_wait",
};

wait_mask hook_types(const struct hook *hook)
{
	return WAIT_BIT(hook->type) | hook->more_types;
}

#define PART_NAME(id, type, name, ...) [PART_##id] = (name),

const char *wait_part_name(enum wait_part part)
{
	static const char *const names[PART_COUNT] = { WAIT_PARTS(PART_NAME) };

	return part < PART_COUNT ? names[part] : NULL;
}

/* @globs has spaces between them, and @name may be a clone's. */
static bool is_among(const char *globs, const char *name)
{
	_free_ char *plain = xstrndup(name, strcspn(name, "."));
	_strings_ struct strings list = {};

	strings_split(&list, globs, " ");
	return array_any(glob, &list, glob_matches(*glob, plain));
}

const struct hook *hook_that_sleeps_in(const char *function)
{
	for (const struct hook *hook = hooks; function && hook->function; hook++)
		if ((hook->part || hook->sleeps_in) &&
		    is_among(hook->sleeps_in ?: hook->function, function))
			return hook;
	return NULL;
}

bool function_is_part_of_wait(const char *name, enum wait_type type)
{
	return is_among(waiting_functions[type] ?: "", name + strspn(name, "_"));
}
