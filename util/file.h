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
/* The sorted names in a folder, without . and .. */
struct error *file_list(const char *path, struct strings *names);

struct error *file_write_fd(int fd, const char *name, const void *bytes, size_t size);
/*
 * Writes beside @path and renames, so that a reader, a full disk or a kill never sees half a file.
 * A device or a pipe, such as /dev/stdout, is written in place.
 */
struct error *file_replace(const char *path, const void *bytes, size_t size);

/* Cuts the next line off *@rest in place, without its LF or CR LF. NULL at the end. */
char *next_line(char **rest);
