/*
 * Which lock of its object a hooked wait is for. It travels above the mode, in the byte that
 * struct wait and struct row_key have for that. The BPF programs include this too.
 */
#pragma once

#include "locks/types.h"

/*
 * A row has the part's id; its type; its name in recordings; whether the lock is held by I/O that
 * is under way, and so by no task; and a tag. A wait's lock is the address of the object that the
 * comment names plus the tag, which keeps the waiters for its locks apart.
 */
#define WAIT_PARTS(ROW)                                                                 \
	/* the folio, or on older kernels the page */                                   \
	ROW(FOLIO_LOCKED, FOLIO, "folio.PG_locked", false, 0)                           \
	ROW(FOLIO_READING, FOLIO, "folio.PG_locked", true, 0)                           \
	ROW(FOLIO_WRITEBACK, FOLIO, "folio.PG_writeback", true, 2)                      \
	/* the buffer_head */                                                           \
	ROW(BUFFER_LOCKED, BUFFER, "buffer_head.BH_Lock", false, 0)                     \
	ROW(BUFFER_IO, BUFFER, "buffer_head.BH_Lock", true, 0)                          \
	/* the sock */                                                                  \
	ROW(SOCKET, SOCKET, "sock.sk_lock", false, 0)                                   \
	/* the journal_s */                                                             \
	ROW(JBD2_COMMIT, JOURNAL, "journal_s.j_wait_done_commit", false, 0)             \
	ROW(JBD2_TRANSACTION, JOURNAL, "journal_s.j_wait_transaction_locked", false, 2) \
	ROW(JBD2_SPACE, JOURNAL, "journal_s.j_free", false, 4)                          \
	/* the xlog, whose first member points to the xfs_mount */                      \
	ROW(XFS_RESERVE, JOURNAL, "xlog.l_reserve_head", false, 0)                      \
	ROW(XFS_WRITE, JOURNAL, "xlog.l_write_head", false, 0)                          \
	/* the xfs_mount, whose first member points to the super_block */               \
	ROW(XFS_FORCE, JOURNAL, "xlog_in_core.ic_force_wait", false, 0)                 \
	/* the inode */                                                                 \
	ROW(FLOCK, FILE_LOCK, "flock", false, 0)                                        \
	ROW(POSIX, FILE_LOCK, "posix", false, 2)                                        \
	ROW(OFD, FILE_LOCK, "ofd", false, 4)

#define WAIT_PART_ID(id, ...) PART_##id,
#define WAIT_PART_BIT_IF_IO(id, type, name, io, tag) | ((unsigned long long)(io) << PART_##id)
#define WAIT_PART_TAG_BITS(id, type, name, io, tag) | ((unsigned long long)(tag) << 3 * PART_##id)

enum wait_part {
	PART_NONE,
	WAIT_PARTS(WAIT_PART_ID) PART_COUNT
};

#define PART_TAG_MASK 7ULL
#define part_tag(part) ((0 WAIT_PARTS(WAIT_PART_TAG_BITS)) >> 3 * (part)&PART_TAG_MASK)
_Static_assert(3 * PART_COUNT <= 64, "a word holds all the tags");
/* The address that a wait's lock is known by. */
#define wait_object(type, lock) \
	(wait_type_has(type, TRAIT_HOOKED) ? (lock) & ~PART_TAG_MASK : (lock))

#define PART_SHIFT 2
#define mode_with_part(mode, part) ((mode) | (part) << PART_SHIFT)
#define mode_without_part(byte) ((byte) & ((1 << PART_SHIFT) - 1))
/* For a bit lock, whose lock points at the word, it is the number of the bit instead. */
#define part_of_mode(byte) ((byte) >> PART_SHIFT)
#define wait_is_behind_io(type, byte) \
	((type) != WAIT_BIT_LOCK && (0 WAIT_PARTS(WAIT_PART_BIT_IF_IO)) >> part_of_mode(byte) & 1)

/* Where the object of a wait is, at the entry of a hooked function. */
enum hook_object {
	OBJECT_FIRST_ARGUMENT,
	OBJECT_SYNC_IN_SECOND, /* likewise, but it waits only if that argument has XFS_LOG_SYNC */
	OBJECT_SYNC_IN_THIRD,
	OBJECT_READER_IN_SECOND, /* likewise, and that argument says whether it is a reader */
	OBJECT_ENTRY_ON_STACK,	 /* the task has queued itself for a folio or buffer, or for neither
				  */
	OBJECT_BIT_ENTRY,	 /* the arguments are a wait queue and a wait_bit_queue_entry */
	OBJECT_FILE_LOCK,	 /* the second argument is the request */
};

enum hook_flag {
	HOOK_SPINS_FIRST = 1 << 0,  /* until a lock tracepoint says that it goes to sleep */
	HOOK_MAY_NOT_WAIT = 1 << 1, /* a call counts only if the task slept in it */
	HOOK_GIVES_UP = 1 << 2,	    /* the probe ends a wait for a file lock */
};
