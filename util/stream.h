/*
 * Writing to a pipe, socket or terminal whose reader may have stopped reading.
 *
 * A wait for the reader ends with ETIMEDOUT once it has taken nothing for @patience_ms. Deferred
 * signals end it too, with EINTR: a pending one within half a second, and a SIGTERM or SIGHUP that
 * was taken earlier after STREAM_GRACE_MS. A pager survives Ctrl-C, so that one does not count
 * twice.
 */
#pragma once

#include <stddef.h>

#define STREAM_NO_WAIT 0
#define STREAM_GRACE_MS 2000
#define STREAM_FOREVER (-1)

/* Opens for appending, and waits for a FIFO's reader. -1 on failure, with errno set. */
int stream_open(const char *path, int patience_ms);
/* Writes from byte *@done on, and advances it. Returns 0 or an errno. A plain file will do too. */
int stream_write(int fd, const char *bytes, size_t size, int patience_ms, size_t *done);
