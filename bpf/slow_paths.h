/* What the programs on the locks' slow paths share with user space. */
#pragma once

#include "bpf/shared.h"

#define SLOW_PATHS_MAX 24
/* The second argument says whether it is a reader. */
#define MODE_FROM_ARGUMENT 0xff

struct slow_path {
	__u64 address; /* of its first probed instruction; 0 ends the list */
	__u8 type, mode;
	__u8 unused[6];
};

/* By CPU. User space compares them with the kernel's own count. */
struct slow_path_hits {
	__u64 count;
	__u64 unused[7];
};
