/*
 * The current thread's stack in its program.
 *
 * Programs have no frame pointers, so a stack is walked by rules that user space derives from
 * .eh_frame. Where a rule is still missing, the words on the stack that could matter are kept in
 * its place. User space unwinds through those, and supplies the rules for the next time.
 */
#pragma once

#include "bpf/futex.h"
#include "bpf/programs/user_calls.h"

#define USER_ADDRESS_START 0x10000
#define STACK_REACH (1 << 20)
#define SCAN_CHUNK_WORDS 32
/* A stack that ends so soon may be that of waits which have nothing in common. */
#define TELLING_FRAMES 2

/* The room of one program that is running on a CPU. */
struct user_walk {
	__u64 claims;
	__u64 ip, sp, fp, link, count;
	__u64 words[STACK_DEPTH];
	__u64 window[USER_SCAN_WORDS];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, USER_WALK_ROOMS);
	__type(key, __u32);
	__type(value, struct user_walk);
} user_walks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct unwind_key);
	__type(value, struct unwind_rule);
} unwind_rules SEC(".maps");

SHARED_ARRAY(user_sites, struct user_site);

static __always_inline void read_process_name(char *comm)
{
	__u64 leader = read_member(bpf_get_current_task(), struct task_struct, group_leader);

	bpf_probe_read_kernel_str(comm, COMM_SIZE,
				  (const void *)(leader + offset_in(struct task_struct, comm)));
}

static __always_inline bool walk_push(struct user_walk *walk, __u64 word)
{
	__u64 *room = element(walk->words, walk->count);

	if (!room)
		return false;
	*room = word;
	walk->count++;
	return true;
}

static __always_inline struct user_shape *walk_shape(struct user_walk *walk)
{
	return (struct user_shape *)&walk->words[USER_WORD_SHAPE];
}

/* @use_and_flags has the use in its low byte, and the flags in the next. */
__noinline int walk_begin(__u32 room, __u32 kind, __u32 use_and_flags, __u64 first_word)
{
	struct user_walk *walk = array_item(&user_walks, room);

	if (!walk)
		return 0;
	__builtin_memset(walk->words, 0, sizeof(walk->words));
	walk->words[USER_WORD_PROCESS] = process_identity();
	walk->words[USER_WORD_FRAMES] = first_word;
	walk->count = USER_WORD_FRAMES + 1;
	walk_shape(walk)->kind = kind;
	walk_shape(walk)->use = use_and_flags;
	walk_shape(walk)->flags = use_and_flags >> 8;
	return 0;
}

/* The id of the words so far; 0 if the table is full. */
__noinline __u32 walk_intern(__u32 room)
{
	struct user_walk *walk = array_item(&user_walks, room);
	__u32 id = walk ? stack_intern(walk->words, walk->count, STACK_DEPTH) : 0;
	struct user_site *site = array_item(&user_sites, id);

	if (id && site && !site->first_ns) {
		site->pid = current_pid();
		read_process_name(site->comm);
		fence();
		site->first_ns = bpf_ktime_get_ns();
	}
	return id;
}

static __always_inline __u32 site_purpose(__u32 stack)
{
	const struct user_site *site = array_item(&user_sites, stack);

	return site ? site->purpose : PURPOSE_UNDECIDED;
}

__noinline int follows_call(__u64 address)
{
	return ends_with_call(user_word(address - sizeof(__u64)));
}

__noinline int user_scan_word(__u32 room, __u64 index)
{
	struct user_walk *walk = array_item(&user_walks, room);
	const __u64 *word = walk ? element(walk->window, index) : NULL;
	__u64 place = index << FINDING_INDEX_SHIFT, code = word ? user_code(*word) : 0;

	if (!walk || !word || code < USER_ADDRESS_START ||
	    code & (globals.memory.above_addresses | -FINDING_IN_STACK))
		return 0;
	/* It may be either: a thread's stack can lie just below a library. */
	if (*word - walk->sp < STACK_REACH)
		walk_push(walk, place | FINDING_IN_STACK | (*word - walk->sp));
	return follows_call(code) && walk_push(walk, place | code);
}

__noinline int user_scan(__u32 room)
{
	struct user_walk *walk = array_item(&user_walks, room);

	if (!walk)
		return 0;
	walk_shape(walk)->frame_pointer =
		walk->fp - walk->sp < STACK_REACH ? 1 + walk->fp - walk->sp : 0;
	if (HAS_LINK_REGISTER && walk->link)
		walk_push(walk, FINDING_OF_LINK | user_code(walk->link));
	/* In pieces, since a page of the stack may be absent. */
	for (__u64 i = 0; i < USER_SCAN_WORDS; i += SCAN_CHUNK_WORDS)
		bpf_probe_read_user(&walk->window[i], SCAN_CHUNK_WORDS * sizeof(__u64),
				    (const void *)(walk->sp + i * sizeof(__u64)));
	for (__u64 i = 0; i < USER_SCAN_WORDS; i++)
		user_scan_word(room, i);
	return 0;
}

enum walk_result {
	WALK_GOES_ON,
	WALK_ENDED,
	WALK_LACKS_RULE,
};

__noinline int user_step(__u32 room)
{
	struct user_walk *walk = array_item(&user_walks, room);
	const struct unwind_rule *rule;
	struct unwind_key key;

	if (!walk)
		return WALK_ENDED;
	key = (struct unwind_key){ walk->words[USER_WORD_PROCESS], walk->ip };
	rule = bpf_map_lookup_elem(&unwind_rules, &key);
	if (!rule)
		return WALK_LACKS_RULE;
	if (rule->base == UNWIND_STOP)
		return WALK_ENDED;
	walk->sp = (rule->base == UNWIND_FROM_FP ? walk->fp : walk->sp) + rule->frame_size;
	if (rule->saved_fp)
		walk->fp = user_word(walk->sp + rule->saved_fp);
	walk->ip = user_code(rule->return_address ? user_word(walk->sp + rule->return_address)
						  : walk->link);
	walk->link = 0;
	return walk->ip && walk_push(walk, walk->ip) ? WALK_GOES_ON : WALK_ENDED;
}

/*
 * The id of the stack that starts at the room's registers; 0 if the table is full. One that tells
 * too little has an id for each @futex.
 */
__noinline __u32 user_stack(__u32 room, __u32 use_and_flags, __u64 futex)
{
	struct user_walk *walk = array_item(&user_walks, room);
	int result = use_and_flags >> 8 & SHAPE_32_BIT ? WALK_ENDED : WALK_GOES_ON;

	if (!walk)
		return 0;
	walk_begin(room, STACK_NATIVE, use_and_flags, walk->ip);
	for (int i = 1; i < USER_FRAME_LIMIT && result == WALK_GOES_ON; i++)
		result = user_step(room);
	walk_shape(walk)->frame_count = walk->count - USER_WORD_FRAMES;
	if (result == WALK_LACKS_RULE)
		user_scan(room);
	else if (walk_shape(walk)->frame_count <= TELLING_FRAMES && futex)
		walk_push(walk, FINDING_OF_FUTEX | futex);
	return walk_intern(room);
}

/* For a program that can be preempted. @ip is past the first byte of an instruction. */
__noinline __u32 user_stack_at(__u64 ip, __u64 sp, __u64 fp, __u64 link)
{
	for (__u32 room = 1; room < USER_WALK_ROOMS; room++) {
		struct user_walk *walk = array_item(&user_walks, room);
		__u32 id = 0;
		bool is_ours;

		if (!walk)
			break;
		atomic_add(&walk->claims, 1);
		is_ours = load(walk->claims) == 1;
		if (is_ours) {
			walk->ip = ip;
			walk->sp = sp;
			walk->fp = fp;
			walk->link = link;
			id = user_stack(room, FUTEX_USE_NONE, 0);
		}
		atomic_add(&walk->claims, -1);
		if (is_ours)
			return id;
	}
	return 0;
}
