/* What the programs on the locks' slow paths share with user space. */
#pragma once

#include "bpf/shared.h"

#define SLOW_PATH_PROBES 1024

/* What a probe means. The map `slow_paths` has it under the probe's address. */
struct slow_path {
	__u8 type, mode; /* as in struct wait; its object may decide otherwise */
	__u8 object;	 /* enum hook_object */
	__u8 flags;	 /* enum hook_flag */
};

/* A wait, as it is found out from a probe's arguments or a task's stack. */
struct probed_wait {
	__u64 lock;
	__u64 kind;  /* the type in the low byte, and the mode in the next */
	__u64 flags; /* enum wait_flags */
	__u64 spinning;
};

/* By CPU. */
struct slow_path_cpu {
	__u64 hits; /* user space compares them with the kernel's own count */
	struct probed_wait found;
	__u64 unused[3];
};

/* The kernel's wait_queue_entry, as it has been since Linux 4.13. */
struct wait_entry {
	__u64 flags, task, function, next, previous;
};

/* Set by user space. A wait queue's entry tells by these what it waits for. */
struct wait_functions {
	__u64 wake_page, wake_bit;
	__u64 end_buffer_read;
};
