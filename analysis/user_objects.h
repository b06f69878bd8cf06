/* The programs and libraries that processes map, each opened once. */
#pragma once

#include <sys/types.h>

#include "symbols/code/unwind.h"
#include "util/map.h"
#include "util/mapping.h"

enum c_library {
	LIBRARY_NOT_YET_KNOWN,
	LIBRARY_NONE,
	LIBRARY_GLIBC,
	LIBRARY_MUSL,
};

/* A program or library. It lives as long as a space that maps it. */
struct object {
	struct image *image;
	struct map rules;      /* for analysis/user_unwind.c */
	struct map primitives; /* for analysis/user_roles.c */
	bool primitives_known;
	enum c_library c_library; /* likewise */
	char *root;
	int fd;		  /* -1 for the vDSO */
	uint64_t version; /* of the file, when it was opened */
};

/* Zeroed but for @paths, it is ready. */
struct objects {
	struct search_paths paths;
	struct map files; /* a file's identity, to its struct object */
};

bool mapping_is_vdso(const struct mapping *mapping);
/* What @pid was seen to map at @time_ns. NULL if that file cannot be had, or not in time. */
struct object *objects_open(struct objects *objects, pid_t pid, const struct mapping *mapping,
			    uint64_t time_ns);
/* False once its file was overwritten in place: the image is then wrong, and may fault. */
bool object_is_intact(const struct object *object);
/* @wanted is a set of pointers. */
void objects_keep_only(struct objects *objects, const struct map *wanted);
void objects_free(struct objects *objects);
