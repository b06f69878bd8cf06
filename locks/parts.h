/*
 * Which lock of its object a hooked wait is for. It travels above the mode, in the byte that
 * struct wait and struct row_key have for that. The BPF programs include this too.
 */
#pragma once

#include "locks/types.h"

/*
 * A row has the part's id; its type; its name in recordings; and whether the lock is held by I/O
 * that is under way, and so by no task. The comments say what the wait's lock points at.
 */
#define WAIT_PARTS(ROW)                                                                           \
	/* the folio, or on older kernels the page; for writeback, FOLIO_WRITEBACK_TAG further */ \
	ROW(FOLIO_LOCKED, FOLIO, "folio.PG_locked", false)                                        \
	ROW(FOLIO_READING, FOLIO, "folio.PG_locked", true)                                        \
	ROW(FOLIO_WRITEBACK, FOLIO, "folio.PG_writeback", true)                                   \
	/* the buffer_head */                                                                     \
	ROW(BUFFER_LOCKED, BUFFER, "buffer_head.BH_Lock", false)                                  \
	ROW(BUFFER_IO, BUFFER, "buffer_head.BH_Lock", true)                                       \
	/* the sock */                                                                            \
	ROW(SOCKET, SOCKET, "sock.sk_lock", false)                                                \
	/* the journal_s */                                                                       \
	ROW(JBD2_TRANSACTION, JOURNAL, "journal_s.j_wait_transaction_locked", false)              \
	ROW(JBD2_COMMIT, JOURNAL, "journal_s.j_wait_done_commit", false)                          \
	ROW(JBD2_SPACE, JOURNAL, "journal_s.j_checkpoint_mutex", false)                           \
	/* the xlog */                                                                            \
	ROW(XFS_RESERVE, JOURNAL, "xlog.l_reserve_head", false)                                   \
	ROW(XFS_WRITE, JOURNAL, "xlog.l_write_head", false)                                       \
	ROW(XFS_FORCE, JOURNAL, "xlog_in_core.ic_force_wait", false)                              \
	/* the inode */                                                                           \
	ROW(FLOCK, FILE_LOCK, "flock", false)                                                     \
	ROW(POSIX, FILE_LOCK, "posix", false)                                                     \
	ROW(OFD, FILE_LOCK, "ofd", false)

#define WAIT_PART_ID(id, ...) PART_##id,
#define WAIT_PART_BIT_IF_IO(id, type, name, io) | ((unsigned long long)(io) << PART_##id)

enum wait_part {
	PART_NONE,
	WAIT_PARTS(WAIT_PART_ID) PART_COUNT
};

/* Keeps the waiters for a folio's writeback apart from those for its lock. */
#define FOLIO_WRITEBACK_TAG 2

#define PART_SHIFT 2
#define mode_with_part(mode, part) ((mode) | (part) << PART_SHIFT)
#define mode_without_part(byte) ((byte) & ((1 << PART_SHIFT) - 1))
/* For a bit lock, whose lock points at the word, it is the number of the bit instead. */
#define part_of_mode(byte) ((byte) >> PART_SHIFT)
#define wait_is_behind_io(type, byte) \
	((type) != WAIT_BIT_LOCK && (0 WAIT_PARTS(WAIT_PART_BIT_IF_IO)) >> part_of_mode(byte) & 1)
