/* The data that the BPF programs and user space share. */
#pragma once

#include <linux/types.h>

#include "locks/parts.h"

#define COMM_SIZE 16
#define CACHE_NAME_SIZE 40
#define MODULE_NAME_SIZE 56
#define STACK_DEPTH 48
#define SPIN_DEPTH 6
#define SLEEP_DEPTH 3
#define SCOPE_DEPTH 8
#define FILTER_VALUES 32
#define NODES_MAX 64
#define MODULE_LOG_SIZE 256
#define INTERRUPT_ENTRIES 6
#define CGROUP_NAME_SIZE 256
#define CGROUP_PATH_SIZE 512
#define BANKS 2
#define SPARE_PAGES 256
#define PATTERN_WORDS 48
#define KNOWN_WAITS 16
#define GUESSES 32
#define CPU_COUNTERS 64
#define LONG_WAITS 16

/* What the CPU is running. Only a higher level interrupts a lower one. */
enum irq_context {
	IN_TASK,
	IN_SOFTIRQ,
	IN_HARDIRQ,
	IN_NMI,
};

/* The tables that give keys small ids. Id 0 is never given: it stands for "no room". */
enum table {
	TABLE_ROWS,
	TABLE_SPARE_ROWS, /* for global locks that find no room there. Its ids follow on */
	TABLE_STACKS,
	TABLE_CACHES,
	TABLE_OBJECTS,
	TABLE_SCOPE_PATHS,
	/* These share the `shares` map, and so one range of ids. */
	TABLE_INSTANCES,
	TABLE_TASKS,
	TABLE_CGROUPS,
	TABLE_HOLDERS,
	TABLE_COUNT,
};

/*
 * A table has a bank of @size ids, and in a long run a second one after it. New keys go to one
 * bank while user space empties the other: see bpf/banks.h.
 */
struct table_layout {
	__u32 first_slot; /* in the `slots` map */
	__u32 first_id;
	__u32 size; /* a power of two */
};

struct bank {
	__u64 address_rows, spare_rows, spin_objects;
	__u32 full;			       /* a key has found no room */
	__u32 spare_rows_in_page[SPARE_PAGES]; /* by the low bits of the lock's page number */
};

struct slot {
	__u64 hash; /* 0 until it is published */
	__u64 claims;
};

/* What a row's locks have in common. */
enum lock_class {
	CLASS_ADDRESS, /* @where is the one lock's address */
	CLASS_ANY,     /* only the stack: the table had too many single addresses */
	CLASS_SLAB,    /* @where is an offset in the objects of the cache with the id @origin */
	CLASS_KNOWN,   /* @where is an offset in the struct that @origin names */
};

enum known_struct {
	KNOWN_TASK,
	KNOWN_MM,
	KNOWN_SIGHAND,
	KNOWN_SIGNAL,
	KNOWN_FILES,
	KNOWN_FS,
	KNOWN_NODE,
	KNOWN_LRUVEC,
	KNOWN_PAGE,
	KNOWN_COUNT,
};

struct row_key {
	__u64 where;
	__u32 stack;
	__u32 space; /* 0 for the kernel; else the source's id for an address space */
	__u32 epoch; /* of the modules: see struct module_event */
	__u32 scope_path;
	__u32 origin;
	__u8 class, type, mode;
	__u8 guessed; /* its waits had @stack or another: see bpf/programs/stacks.h */
};

/* Bucket 0 is below 2^HISTOGRAM_FIRST_POWER ns; then four for each power of two. */
#define HISTOGRAM_FIRST_POWER 7
#define HISTOGRAM_BUCKETS 125
/* Most waits are short enough to find their bucket in a table, by steps of the narrowest one. */
#define BUCKET_STEP_SHIFT (HISTOGRAM_FIRST_POWER - 2)
#define BUCKET_STEPS 1024

/* The count is the sum of the buckets, which saves one atomic addition with the lock held. */
struct timing {
	__u64 total_ns, spin_ns, max_ns;
	__u64 buckets[HISTOGRAM_BUCKETS];
};

struct row {
	struct row_key key;
	__u64 first_lock; /* the address of the first lock that it counted */
	__u32 ready;	  /* the key is complete */
	__u32 rejected;	  /* set by user space: its name or stack fails a filter */
	__s32 guard;	  /* of one of its locks: see bpf/objects.h */
	__u32 unused[3];
	struct timing waits;
};

struct stack {
	__u32 count; /* 0 until it is complete */
	__u32 epoch;
	__u64 frames[STACK_DEPTH];
};

struct cache {
	__u32 size, object_size; /* with and without the allocator's own data */
	char name[CACHE_NAME_SIZE];
	__u32 inode_place, journal_place; /* what bpf/programs/guards.h has learnt of its objects */
};

/* A set of nested scopes: @scope, inside the path @outer. */
struct scope_path {
	__u32 outer, scope;
};

/*
 * Every pid and tid is as lprobe's own pid namespace has it. A task outside that has this bit, with
 * the kernel's number: that tells such tasks apart, and is never shown.
 */
#define PID_OUTSIDE 0x80000000U

struct task_id {
	__u32 pid, tid;
	char comm[COMM_SIZE];
};

/* One instance's, task's, cgroup's or holder's part of a row. */
struct share {
	__u64 waits, wait_ns, spin_ns, max_ns;
	__u64 caused_waits, caused_ns; /* as a holder */
	__u64 id;		       /* an instance's address, or a cgroup's id */
	__u64 cgroup;		       /* the address of the one that has that id */
	struct task_id task;
	__u32 row;
	__u32 stack; /* where a holder released the lock */
	__u32 ready;
	__u32 object; /* what an instance guards, if that is known */
};

enum wait_flags {
	WAIT_IGNORED = 1,	/* kept only so that its end is not taken for another wait's */
	WAIT_NESTED = 2,	/* within another wait, which must not count this time again */
	WAIT_IN_INTERRUPT = 4,	/* it is no task's */
	WAIT_GUESSED = 8,	/* its row's stack may not be its own */
	WAIT_UNRANKED = 16,	/* a futex sleep that is not known to be for a lock */
	WAIT_PROBED = 32,	/* a kprobe began it */
	WAIT_IF_IT_SLEEPS = 64, /* it counts only if its task has slept since `switches` */
	WAIT_ONLY_WAKES = 128,	/* when it ends, its task does not hold the lock alone */
};

/* A wait that has not ended. */
struct wait {
	__u64 lock;
	__u64 start_ns;
	__u64 stack_pointer;
	__u64 nested_ns;
	__u64 spin_ns;
	__u64 spin_start_ns; /* 0 while it sleeps */
	__u64 holder_tid;    /* of a wait in a queue: who held the lock at its begin, if known */
	__u32 row, instance, task, queue;
	__u8 type, mode, level, flags;
	__u32 switches; /* the task's voluntary ones, at the start of a futex wait */
};

/* The waiters for one lock. bpf/programs/holders.h explains it. */
struct queue {
	__u64 key; /* the lock's address, plus 1 for its readers */
	/*
	 * The low bits count the waiters, n. The others are such that adding n * now gives the time
	 * that has accrued. One word, so that a single atomic addition keeps them in step.
	 */
	__u64 word;
	__u32 row;
	__u32 holder; /* the share to charge; 0: unknown */
	__u32 holder_tid;
	__u32 unused;
};

#define QUEUE_COUNT_BITS 16
#define queue_length(word) ((word) & ((1 << QUEUE_COUNT_BITS) - 1))

/* A call of a probed function that has not returned. */
struct activation {
	__u64 start_ns; /* 0: it is timed elsewhere */
	__u64 stack_pointer;
	__u32 scope, path;
	__u64 recursion; /* calls of the same function within it, whose time it includes */
};

/* The rest of what is known of an open wait that was declared. */
struct declared_call {
	__u64 context;	 /* its key */
	__u64 goroutine; /* or 0 */
	union {
		__u64 return_address; /* in a program */
		__u64 recursion;      /* in the kernel: the calls within it */
	};
	__u32 wait, traits;
};

/* What a task, or one level of interrupts on one CPU, is in the middle of. */
struct context {
	__u32 wait_count, activation_count;
	struct task_id task;
	__u64 request; /* the file_lock of its wait for a file lock */
	struct wait waits[SLEEP_DEPTH];
	union {
		struct activation activations[SCOPE_DEPTH];
		struct declared_call declared[SLEEP_DEPTH]; /* in a context of declared waits */
	};
};

/* One place for a context. bpf/programs/contexts.h explains it. */
struct context_slot {
	__u64 key; /* 0: it is free */
	__u32 claims;
	__u32 reach; /* no key whose first place this is took more further attempts */
};

enum counter {
	LOST_CONTEXT, /* waits that found no room for their task */
	LOST_DEPTH,   /* waits that nested too deep */
	LOST_BEGIN,   /* waits that began while another was being noted */
	LOST_END,     /* waits whose end was not seen */
	LOST_USER_ROW,
	LOST_STACK,
	LOST_CACHE,
	LOST_INSTANCE,
	LOST_TASK,
	LOST_CGROUP,
	LOST_HOLDER,
	LOST_SCOPE_PATH,
	COUNTER_COUNT,
};

/* The words by which a stack is recognised. bpf/programs/patterns.h explains it. */
struct pattern {
	__u32 stack;
	__u32 depth;		      /* 0, or the only pattern_depth() at which it holds */
	__u16 offsets[PATTERN_WORDS]; /* from the stack pointer */
	__u64 words[PATTERN_WORDS];
};

/* A pattern in the making. The frames from @first up to @next have a place in it. */
struct draft {
	__u32 count, first, next, end;
	struct pattern pattern;
};

/* The last stack that was unwound for a lock. */
struct guess {
	__u64 lock; /* a hash */
	__u32 stack;
};

/* A recent wait, whose like need not be named and looked up again. */
struct known_wait {
	/* All that decides which counters it adds to. */
	__u64 lock; /* 0: it must not be used again */
	__u64 kind, stack_and_scope_path;
	__u64 tid, comm[2], cgroup;
	__u64 witness, witness_word; /* see memory_witness() */
	__s64 guard;
	__u64 stamp; /* see guard_stamp() */
	/* As struct wait has them, so that they are copied by the word. */
	__u32 row, instance, task, queue;
	__u8 type, mode, level, flags;
	__u32 switches;
	__u32 holder, holder_tid; /* the last that it was seen to wait for: its share, and who */
};

/* Some waits of one CPU. The sums only ever grow. */
struct cpu_counter {
	__u64 key; /* a row and a bucket; an instance's and a task's share; or a holder's */
	__u64 waits, wait_ns, spin_ns, max_ns;
	__u64 taken_waits, taken_ns, taken_spin_ns; /* set by user space */
};

/* One of a CPU's longest waits. */
struct long_wait {
	__u64 ns; /* 0: it is free */
	__u64 start_ns, lock;
	__u32 row, instance, task;
	__u32 holder; /* the share of one that held the lock at both ends of the wait, or 0 */
	__u32 claims;
};

struct cpu_state {
	__u64 preempt_count_address; /* set by user space; 0 if unknown */
	__u64 selected;		     /* set by user space: it passes --cpu */
	__u32 beginning, ending;     /* a program is at it: see bpf/programs/turns.h */
	__u64 spin_count;
	__u64 scratch;
	__u64 awake_task; /* it has no sleeping wait: see current_run() */
	__u64 losses;	  /* the sum of the counters */
	__u64 untimed_runs;
	__u64 timed_run_ns;	     /* when the run that is being timed began, or 0 */
	__u64 counting_ns, stack_ns; /* what the programs have cost, in two parts */
	__u64 paid_up_ns;	     /* when the budget will have covered its stacks so far */
	__u64 long_wait_floor_ns;    /* only a longer wait can be among its longest */
	struct wait spins[SPIN_DEPTH];
	__u64 release_stack_ns, release_stack_cost_ns; /* when it last took one, and how long for */
	__u64 counters[COUNTER_COUNT];
	/* Room to take a stack in, at a wait's begin and at its end. */
	__u64 frames[2][STACK_DEPTH];
	__u64 links[2]; /* for each: a kprobe's link register, while its program has the turn */
	struct draft draft;
	struct guess guesses[GUESSES];
	struct known_wait known_waits[KNOWN_WAITS];
	struct long_wait long_waits[LONG_WAITS];
	struct cpu_counter row_counters[CPU_COUNTERS] __attribute__((aligned(64)));
	struct cpu_counter share_counters[CPU_COUNTERS];
	struct cpu_counter holder_counters[CPU_COUNTERS];
};

/* One for each scope and CPU. */
struct scope_state {
	__u64 hits;	     /* whether or not they count */
	__u64 calls;	     /* those within the run and the filters */
	__u64 untimed_calls; /* their entry found no room, or their exit was not seen */
	__u64 unused[5];     /* fills the cache line */
	struct timing inside;
};

/* Each load or unload of a module starts a new epoch, in which addresses may mean other things. */
struct module_event {
	__u32 epoch; /* the one that it started */
	char name[MODULE_NAME_SIZE];
};

struct address_range {
	__u64 start, size;
};

enum filter {
	FILTER_PIDS,
	FILTER_TIDS,
	FILTER_LOCKS,
	FILTER_COUNT,
};

struct number_filter {
	__u64 count; /* 0: everything passes */
	__u64 values[FILTER_VALUES];
};

/* Whose descendants pass as --pid's processes do. */
enum ancestors {
	ANCESTORS_NONE,
	ANCESTORS_LISTED,
	ANCESTORS_COMMAND,
};

/* A byte for each process id. Every fork sets its child's, so a number can be used again. */
#define PID_LIMIT (1 << 22)
#define DESCENDANTS_PER_PAGE 4096

struct descendant_page {
	__u8 is_descendant[DESCENDANTS_PER_PAGE];
};

/* From the root of the hierarchy, whatever the namespace. Zeros follow it. */
union cgroup_path {
	char text[CGROUP_PATH_SIZE];
	__u64 words[CGROUP_PATH_SIZE / sizeof(__u64)];
};

/* One value of --cgroup, with the id of the cgroup that was last made at its path. */
struct wanted_cgroup {
	__u64 id;
	union cgroup_path path;
};

struct cgroup_view {
	__u64 id;
	__u64 parent; /* its address; 0 for the root */
	char name[CGROUP_NAME_SIZE];
};

/* Fixed before loading, so that the verifier drops the code that is not needed. */
struct settings {
	struct table_layout tables[TABLE_COUNT];
	__u32 bank_count, cpu_count, context_count;
	__u32 cgroup_count; /* of globals.cgroups; 0: every one passes */
	__u32 queue_count;  /* a power of two */
	__u32 types;	    /* a bit for each enum wait_type that counts */
	__u32 budget_ppm;   /* the millionths of a CPU that its stacks may take; 0: no limit */
	__u8 ancestors;	    /* an enum ancestors */
	__u8 holders, spin_holders, scopes;
	__u8 takes_turns; /* both tracepoints and kprobes begin waits */
	struct number_filter filters[FILTER_COUNT];
	__u8 short_buckets[BUCKET_STEPS];
};

/* Where the kernel keeps its memory. User space reads it once the programs are loaded. */
struct memory_layout {
	struct address_range direct_map, page_array, kfence_pool;
	struct address_range statics, per_cpu; /* where the variables of vmlinux and modules are */
	struct address_range interrupt_entries[INTERRUPT_ENTRIES];
	struct address_range entry_code; /* where system calls, exceptions and interrupts come in */
	struct address_range tracer;	 /* the function that runs a lock tracepoint's program */
	__u32 hardirq_mask, nmi_mask;	 /* in preempt_count */
	struct address_range stack_mover; /* the function that moves a stack by a random amount */
	__u64 physical_start;		  /* of what would be at the direct map's start */
	__u64 above_addresses;		  /* the bits that no address in a process has */
	__u32 page_shift, page_levels;
	__u32 node_count;
	__u64 nodes[NODES_MAX];
};

/* lprobe's own process. */
struct self {
	__u64 pid_namespace, mount_namespace; /* their addresses */
	__u64 exec_id;
	__u64 loaded_ns; /* when it loaded the programs */
	__u32 pid_level; /* how deep the namespace is; 0 outside any container */
	__u32 global_pid;
};

struct globals {
	__u32 counting;
	__u32 epoch;
	__u32 bank;	/* the one that takes new keys */
	__u32 renewals; /* goes up after each change of @bank: no id from before may be used anew */
	struct self self;
	struct memory_layout memory;
	struct module_event modules[MODULE_LOG_SIZE];
	struct bank banks[BANKS];
	struct wanted_cgroup cgroups[FILTER_VALUES];
};

struct inspection {
	struct row_key key;
	struct task_id owner;
	__s32 guard;
	__u32 object;
};

#define READ_KERNEL_SIZE 4096

/*
 * The loader makes a copy of a scope's program for each probe, with these constants replaced: that
 * needs neither cookies (Linux 5.15) nor addresses, and tells apart two events on one instruction.
 */
#define PATCH_SCOPE 0x5c09e001
#define PATCH_ACTION 0x5c09e002
#define PATCH_RESULT 0x5c09e003

/* What a hit of a probe does for its scope. */
enum scope_action {
	SCOPE_COUNT = 1,
	SCOPE_TIME = 2, /* an exit will follow */
};
