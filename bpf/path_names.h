/* A path as the programs take it: its names, from the last to the first. */
#pragma once

#include <linux/types.h>

#define PATH_ROOM 256 /* no name is begun past this, and none is longer */
#define PATH_STEPS 48

/* Where the walk towards the root ended. */
enum path_end {
	PATH_CUT,	 /* before any root: the path is too long or too deep */
	PATH_AT_ROOT,	 /* of a mount namespace */
	PATH_AT_FS_ROOT, /* of its file system, for which no mount was given */
	PATH_ALONE,	 /* it is in no directory, as a pipe or a memfd */
};

struct path_names {
	__u64 dentry, mount; /* where the walk stands */
	__u32 length;
	__u32 end;
	char names[2 * PATH_ROOM]; /* each ends with a zero */
};

#ifndef __bpf__
/* "/a/b", or ".../a/b" if it was cut. NULL if it has no name at all. The caller frees it. */
char *path_names_text(const struct path_names *path);
#endif
