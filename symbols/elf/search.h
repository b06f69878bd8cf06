/* Finding the file that holds a build's debug data. */
#pragma once

#include "symbols/elf/elf_file.h"

/* Where the user said to look. Any may be NULL. The strings must outlive whatever is given them. */
struct search_paths {
	const char *vmlinux;	/* -k */
	const char *symfs;	/* --symfs: tried before the machine's own root */
	const char *source_dir; /* --source-dir */
	const char *root;     /* a process's own root, such as /proc/PID/root: tried after symfs */
	bool symbols_suffice; /* no debug data is sought or read */
};

/* One search. Fill in what is known, add candidates, then run it. */
struct search {
	const struct search_paths *paths;
	const char *build_id; /* NULL if the build has none */
	uint32_t crc;	      /* from .gnu_debuglink; checked when there is no build id, unless 0 */
	bool needs_dwarf;
	struct strings candidates;
	struct strings refused; /* files of another build, and unreadable ones, with the reason */
};

/* Adds a path under each root. */
_printf_(2, 3) void search_add(struct search *search, const char *format, ...);
/* Adds the build id's paths, under /usr/lib/debug and in perf's cache. */
void search_add_build_id(struct search *search);
/* Adds the places where a debugger looks for @file's debug data. */
void search_add_companions(struct search *search, struct elf_file *file);
/* The absolute path of a file, as seen from the root that it is under. The caller frees it. */
char *search_path_under_roots(const struct search_paths *paths, const char *path);
/* The first candidate of the right build, for the caller to close; or NULL. */
struct elf_file *search_run(struct search *search);
/* Asks the servers in DEBUGINFOD_URLS, if it is set. */
struct elf_file *search_ask_debuginfod(struct search *search);
void search_free(struct search *search);
