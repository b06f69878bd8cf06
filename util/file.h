/* Reading and replacing whole files. */
#pragma once

#include "util/error.h"
#include "util/text.h"

/* Appends all that is left in @fd to @into, or fails beyond @limit bytes. @name is for errors. */
struct error *file_read_fd(int fd, const char *name, size_t limit, struct text *into);
/* Likewise by path, up to 1 GiB. Files in /proc and /sys, which have no size, work too. */
struct error *file_read(const char *path, struct text *into);
/* The first line of a small file, without its newline, or NULL. The caller frees it. */
_printf_(1, 2) char *file_read_line(const char *path_format, ...);
_printf_(1, 2) bool file_exists(const char *path_format, ...);
/* The sorted names in a directory, without . and .. */
struct error *file_list(const char *path, struct strings *names);

struct error *file_write_fd(int fd, const char *name, const void *bytes, size_t size);
/*
 * Writes beside the file that @path leads to and renames, so that a reader, a full disk or a kill
 * never sees half a file. A device, a pipe or a descriptor such as /dev/stdout is written in place.
 */
struct error *file_replace(const char *path, const void *bytes, size_t size);
/* Likewise, but fails with ETIMEDOUT if a pipe's reader takes nothing for so long. */
struct error *file_replace_within(const char *path, const void *bytes, size_t size,
				  int patience_ms);
/* Fails if file_replace() is bound to. */
struct error *file_check_writable(const char *path);
/* Whether a second file_replace() would take the place of the first, and not follow it. */
bool file_is_replaceable(const char *path);

/* Cuts the next line off *@rest in place, without its LF or CR LF. NULL at the end. */
char *next_line(char **rest);
