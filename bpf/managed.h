/*
 * Runtimes whose threads say in their own state which lock they wait for, and in which function:
 * CPython and HotSpot. User space finds the layout, and bpf/programs/managed.h reads by it.
 */
#pragma once

#include "bpf/futex.h"

#define MANAGED_PROCESSES 4096
/* In place of a pid: any process of the version whose minor number has these one or two digits. */
#define CPYTHON_KEY(digits) (PID_OUTSIDE | (__u16)(digits))
#define HOTSPOT_CODE_HEAPS 3

/* Every member is an offset in the struct that starts its name. */
struct cpython_layout {
	__u16 thread_frame, thread_native_id;
	__u16 cframe_frame;
	__u16 frame_previous, frame_code, frame_position;
	__u16 frame_owner; /* 0 if every frame is Python's */
	/* One GIL is in the runtime; or, if the first is 0, each interpreter points to its own. */
	__u16 interpreter_runtime, gil;
	bool has_cframe; /* the thread points to that, and not to its frame */
};

/* Compiled code. A byte for each segment says how far back its block starts, at least. */
struct code_heap {
	struct address_range code;
	__u64 segment_map, segment_shift;
};

/* How a 32-bit number stands for an address. */
struct compression {
	__u64 base;
	__u32 shift, is_used;
};

struct hotspot_layout {
	struct address_range interpreter;
	struct code_heap heaps[HOTSPOT_CODE_HEAPS];
	struct compression objects, classes;
	__u64 thread_list; /* the address of a pointer to it */
	/* Offsets, as above. */
	__u32 list_length, list_threads;
	__u32 thread_monitor, thread_object, thread_stack_base, thread_stack_size;
	__u32 thread_java_sp, thread_java_pc, thread_java_fp;
	__u32 monitor_owner, os_thread_id;
	__u32 block_blob, blob_frame_size, object_class;
	/* Thread's parkBlocker and eetop, and a lock's exclusiveOwnerThread; 0 if not known. */
	__u32 object_blocker, object_thread, object_owner;
	bool has_handles; /* a thread points to a pointer to its object */
};

/* One for each such process. */
struct managed_runtime {
	__u32 kind;	 /* enum stack_kind */
	__u32 key_place; /* set by the programs: where its threads have their state */
	/* That state has the thread's pthread_t, or points to what has. */
	__u32 thread_os_thread, pthread_id;
	union {
		struct cpython_layout cpython;
		struct hotspot_layout hotspot;
	};
};

/*
 * Such a stack has a subject where others have their first frame, and then two words for each
 * frame: its code, and its position there.
 */
enum {
	MANAGED_WORD_SUBJECT = USER_WORD_FRAMES,
	MANAGED_WORD_FRAMES,
};

#define MANAGED_FRAME_LIMIT 16
/* The GIL is waited for anywhere, so whole stacks would soon fill the table. */
#define GIL_FRAME_LIMIT 3
/* Keeps a subject or a position from being 0, which would end the stack. */
#define MANAGED_MARK (1ULL << 63)
/* In the code of a frame of HotSpot: it is a CodeBlob, and not an interpreted Method. */
#define HOTSPOT_COMPILED 1
