/* Finding a program or a library by its bare name, as the shell and the dynamic loader would. */
#pragma once

#include "symbols/user/process.h"

/* Whether a file's base name is one that @name means: "libc" and "c" mean libc.so.6. */
bool library_name_matches(const char *name, const char *file);
/* The path, for the caller to free. With a @pid, it is found and given as that process sees it. */
struct error *loader_find(pid_t pid, const char *name, char **path);
/* Adds this machine's libraries in an ld.so.cache that @name means. */
void loader_cache_search(const struct text *cache, const char *name, struct strings *paths);
