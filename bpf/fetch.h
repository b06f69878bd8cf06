/* What tracefs would fetch for an argument, in a form that a BPF program can follow. */
#pragma once

#include <linux/types.h>

#define FETCH_LOADS 16

enum fetch_base {
	FETCH_CONSTANT,
	FETCH_REGISTER, /* @constant is its offset in the program's context */
	FETCH_RECORD,	/* the address of a tracepoint's record */
	FETCH_DYNAMIC,	/* where the __data_loc at the offset @constant of that record leads */
	FETCH_COMM,	/* the address of the task's name */
	FETCH_SAVED,	/* the word at the offset @constant of what the call's entry has saved */
};

/*
 * Start with the base. For each load, add its offset and read the word there. That is the value;
 * or with @in_memory, the value is @offset beyond it.
 */
struct fetch {
	__u64 constant;
	__s32 loads[FETCH_LOADS];
	__s32 offset;
	__u8 base, load_count, in_memory;
	__u8 in_program; /* no address that it finds is the kernel's */
	__u8 is_text, is_signed;
	__u8 size;	   /* of a number, in bytes */
	__u8 shift, width; /* the bits of it that are meant */
	__u8 length;	   /* of an array of those; or 0 */
	__u8 unused[2];
};
