/* Copies of programs' stacks, as the BPF programs hand them to user space. */
#pragma once

#include "bpf/shared.h"

#define STACK_COPIES 64
#define STACK_COPY_PAGES 3
#define STACK_COPY_PAGE_SIZE 4096

/* A ticket's remainder by STACK_COPIES is its place. It holds until that place is used again. */
struct program_stack_copy {
	__u32 ticket; /* 0 while it is written */
	__u32 writers;
	__u64 task, switches; /* its task_struct, and how often that has left a CPU */
	__u64 time_ns;
	__u64 ip, sp, fp, link;
	__u64 start;	     /* the address of @bytes; those below @sp are not copied */
	__u64 wait_start_ns; /* of its open wait, which lasted through the copy; else 0 */
	__u32 wait_row;
	__u32 pid, tid, on_cpu;
	__u8 bytes[STACK_COPY_PAGES * STACK_COPY_PAGE_SIZE]; /* zeros for an absent page */
};
