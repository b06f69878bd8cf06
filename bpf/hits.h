/* What the program behind `trace` and `count` shares with user space. See hits.bpf.c. */
#pragma once

#include "bpf/fetch.h"
#include "bpf/shared.h"

#define HIT_SIZE 4096 /* from its header on, a record is shorter */
#define HIT_TEXT_SIZE 1024
#define HIT_FIELDS 64
#define HIT_SAVED_ARGUMENTS 12
#define HIT_TESTS 12
#define MODULES_AWAITED 16
#define BUILD_ID_WORDS 5

/* The fields follow, and then their texts. It starts as an event's own record does. */
struct hit_header {
	__u16 layout, size;
	__u32 global_tid;
	__u64 duration_ns;
	__u64 faults, cuts; /* a bit for each field that could not be read, or not all of it */
};

/* What `count` keeps before a header: the number of hits, and where the first came from. */
struct hit_tally {
	__u64 hits, time_ns, pid;
};

struct hit_record {
	/* For a call that has begun. */
	__u64 arguments[HIT_SAVED_ARGUMENTS];
	__u64 start_ns, return_address;
	__u32 jumped_out;
	__u32 passed; /* a bit for each test */

	struct hit_tally tally;
	struct hit_header header;
	__u8 rest[HIT_SIZE + HIT_TEXT_SIZE]; /* with room that only the verifier needs */
};

enum hit_field_kind {
	FIELD_VALUE,
	FIELD_SAVED,   /* it goes to the record's arguments, at the index @offset */
	FIELD_TASK,    /* the process and the thread, in one word */
	FIELD_PROCESS, /* a number that changes with each exec */
	FIELD_GLOBAL_TID,
	FIELD_CPU,
	/* Text: the path of the struct that the value points to. */
	FIELD_FILE,
	FIELD_DENTRY,
	FIELD_PATH,
};

struct hit_field {
	struct fetch fetch;
	__u16 offset; /* from the header */
	__u16 room;   /* for a text, with its NUL */
	__u8 kind;
	__u8 bit;      /* among the faults and cuts; or the tests */
	__u8 is_test;  /* its value is only compared */
	__u8 is_whole; /* a text that fills its room has not been cut */
};

/* A number passes if the way in which it stands to the test's is among these. */
enum hit_relation {
	RELATION_BELOW = 1,
	RELATION_EQUAL = 2,
	RELATION_ABOVE = 4,
	RELATION_SHARES_BITS = 8,
};

/*
 * One comparison of --filter. A text is matched in all ways at once: bit N of the state says that
 * N characters of the pattern have matched.
 */
struct hit_test {
	__u64 number, relations;
	__u64 stars, end;
	__u64 next[256]; /* for each character, the bits that it leads to */
};

/* What the hit of an instruction means, in the order in which it happens. */
enum tap_event {
	TAP_IS_BACK = 1 << 0, /* it follows a direct call of the function */
	TAP_BEGINS = 1 << 1,
	TAP_JUMPS_OUT = 1 << 2,
	TAP_RETURNS = 1 << 3,
	TAP_RETURNS_IN_CALLEE = 1 << 4,
	TAP_HAS_RETURNED = 1 << 5, /* a return probe */
	TAP_IS_HIT = 1 << 6,	   /* it is reported, whether or not a call was seen to begin */
};

struct field_range {
	__u32 first, count;
};

/* How the hits of some places are recorded. */
struct hit_layout {
	struct field_range at_entry, at_hit;
	__u16 fixed_size; /* with the header */
	__u16 stack_offset, stack_size;
	__u16 module;  /* 1 + its index among the awaited; or 0 */
	__u16 syscall; /* 1 + the one that is meant, of all that raw_syscalls sees; or 0 */
	__u8 in_program, in_go, in_tracepoint;
	__u8 unused[3];
	__u32 function_offset, function_size; /* of a kprobe that takes stacks; else 0 */
};

/* One for each layout and CPU. */
struct hit_counts {
	__u64 runs; /* for a kprobe, whether or not they count */
	__u64 own;  /* lprobe's */
	__u64 begun, ended;
	__u64 lost;    /* for lack of room in a buffer, or for a call */
	__u64 unkeyed; /* counted, but the table had no room for their key */
	__u64 unused[2];
};

struct awaited_module {
	char name[MODULE_NAME_SIZE];
	__u32 build_id[BUILD_ID_WORDS];
	__u32 build_id_words;
	__u32 is_other; /* what is loaded is another build */
	__u32 was_other;
};

/* Fixed before loading, so that the verifier drops the code that is not needed. */
struct hit_settings {
	__u64 slower_ns;
	__u32 slots_per_cpu, module_count;
	__u32 call_size; /* of a record that waits for its call's end; 0 if none does */
	__u32 key_size;	 /* from the header on; 0 unless hits are counted */
	__u8 has_fields, has_paths, has_tests, has_stacks;
	__u8 verdicts[(1 << HIT_TESTS) / 8]; /* a bit for each set of tests that have passed */
};
