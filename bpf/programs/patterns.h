/*
 * Recognising a kernel stack without unwinding it, which takes some 800 instructions a frame.
 *
 * A return address fixes the size of its frame, and so the place of the next one. So if all the
 * return addresses of a stack that was once unwound are where they were then, this is that stack.
 * A pattern lists those places and words. The unwinder does not tell the places, so a pattern
 * starts with every word on the stack that could be one of them. The true ones are among these, and
 * stale copies can only make it fail; they are dropped when it does.
 *
 * Patterns form a tree. The first word that differs from one gives the key of the next to try.
 */
#pragma once

#include "bpf/programs/interrupts.h"

#define PATTERNS 1024
#define PATTERN_WAYS 2
#define PATTERN_HOPS 12
/* Set in every key, and in no stack's id. */
#define PATTERN_KEY (1ULL << 63)
/* The offset of a last word, which matches nothing. It saves counting the others. */
#define PATTERN_END 1
#define SCAN_PAGE_SIZE 4096
#define SCAN_STEP_WORDS 32
#define SCAN_STEPS 32

/* Which of a CPU's rooms for frames. */
enum frames_room {
	AT_BEGIN,
	AT_END,
};

/* All CPUs read these, but write one only after unwinding. */
static struct shared_pattern {
	__u64 key;
	__u64 writes_begun, writes_ended;
	struct pattern pattern;
} __attribute__((aligned(64))) patterns[PATTERNS];

static __always_inline struct shared_pattern *pattern_ways(__u64 key)
{
	__u64 index = key;

	barrier_var(index);
	return &patterns[index & (PATTERNS - PATTERN_WAYS)];
}

/* It has another key if there is none for @key. */
static __always_inline struct shared_pattern *pattern_at(__u64 key)
{
	struct shared_pattern *first = pattern_ways(key);

	barrier_var(first);
	if (unlikely(load(first->key) != key))
		first++;
	barrier_var(first);
	return first;
}

/* Linux 6.17 gives a pointer of no type, to which any offset may be added. */
enum bpf_features {
	BPF_FEAT_RDONLY_CAST_TO_VOID
};

/* The ways to read a word of the stack, the slowest first. */
enum reading {
	BY_HELPER,
	BY_TYPED_POINTER,
	BY_UNTYPED_POINTER,
};

/* The offset of the first word that differs, which it leaves in @word. */
static __always_inline __u64 pattern_compare(const struct pattern *pattern, __u64 base, __u64 *word,
					     const enum reading reading)
{
	__u64 type = reading == BY_TYPED_POINTER ? word_type : 0, start = base, at;

	if (reading != BY_HELPER)
		start = (__u64)bpf_rdonly_cast((const void *)base, type);
#pragma unroll
	for (int i = 0; i < PATTERN_WORDS; i++) {
		at = load(pattern->offsets[i]);
		/* The compiler would add the other way round, and need a copy for each word. */
		asm volatile("%0 += %1"
			     : "+r"(at)
			     : "r"(reading == BY_TYPED_POINTER ? base : start));
		if (reading == BY_TYPED_POINTER)
			at = (__u64)bpf_rdonly_cast((const void *)at, type);
		*word = reading == BY_HELPER ? read_word_as(at, 0) : *(const volatile __u64 *)at;
		*word = kernel_code(*word);
		if (unlikely(*word != load(pattern->words[i])))
			break;
	}
	/* Nor may it join the ways, or move the pointer out of the register that the cast gives. */
	register __u64 offset asm("r0") = at;

	asm volatile("%0 -= %1 # %2" : "+r"(offset) : "r"(start), "i"(reading));
	return offset;
}

static __always_inline __u64 pattern_depth(__u64 base)
{
	return base % KERNEL_STACK_SIZE | 1;
}

/* Tries one pattern on the stack at @base. Returns its stack's id, the next key, or 0. */
__noinline __u64 pattern_try(__u64 key, __u64 base)
{
	const struct shared_pattern *shared = pattern_at(key);
	__u64 version = load(shared->writes_ended), offset, word, stack, depth;

	fence();
	if (load(shared->key) != key)
		return 0;
	if (bpf_core_enum_value_exists(enum bpf_features, BPF_FEAT_RDONLY_CAST_TO_VOID))
		offset = pattern_compare(&shared->pattern, base, &word, BY_UNTYPED_POINTER);
	else if (likely(word_type))
		offset = pattern_compare(&shared->pattern, base, &word, BY_TYPED_POINTER);
	else
		offset = pattern_compare(&shared->pattern, base, &word, BY_HELPER);
	/* What is not code, such as a program's address, must not give a key for each value. */
	if (unlikely(offset != PATTERN_END))
		return hash_add(key + offset, in_range(&globals.memory.statics, word) ? word : 0) |
		       PATTERN_KEY;
	depth = load(shared->pattern.depth);
	if (unlikely(depth) && depth != pattern_depth(base))
		return hash_add(key, PATTERN_END) | PATTERN_KEY;
	stack = load(shared->pattern.stack);
	fence();
	return load(shared->writes_begun) == version ? stack : 0;
}

/* Goes down the tree from @key. Returns the id of the stack at @base, or 0. */
__noinline __u64 pattern_follow(__u64 key, __u64 base)
{
	for (__u64 hop = 1; hop < PATTERN_HOPS && key & PATTERN_KEY; hop++)
		key = pattern_try(key, base);
	return key & PATTERN_KEY ? 0 : key;
}

/* The same from a @root, which is often the answer. */
static __always_inline __u64 pattern_find(__u64 root, __u64 base)
{
	__u64 found = pattern_try(root, base);

	return unlikely(found & PATTERN_KEY) ? pattern_follow(found, base) : found;
}

/* Adds @word to the draft if it may be the true place of a frame. They are met innermost first. */
__noinline int draft_consider(__u64 offset, __u64 word)
{
	struct cpu_state *cpu = this_cpu();
	struct draft *draft;

	if (!cpu)
		return 0;
	draft = &cpu->draft;
	for (__u64 i = 0; i < STACK_DEPTH && i <= load(draft->next) && i < load(draft->end); i++) {
		__u64 count = draft->count;

		if (cpu->frames[AT_BEGIN][i] != word || i < draft->first)
			continue;
		barrier_var(count);
		if (count < PATTERN_WORDS) {
			draft->pattern.offsets[count] = offset;
			draft->pattern.words[count] = word;
		}
		draft->count++;
		count = draft->next;
		barrier_var(count);
		if (count < STACK_DEPTH && draft->next < draft->end &&
		    cpu->frames[AT_BEGIN][count] == word)
			draft->next++;
		break;
	}
	return 0;
}

static __always_inline void draft_restart(struct draft *draft)
{
	draft->count = 0;
	draft->next = draft->first;
}

/* Whether it has a place for every frame, in their order. */
static __always_inline bool draft_is_whole(const struct draft *draft)
{
	return load(draft->next) == load(draft->end);
}

/* A loop's branches are cheaper to verify in a function of their own. */
__noinline int draft_consider_again(__u64 base, __u64 offset, __u64 word)
{
	return kernel_code(read_word(base + offset)) == word ? draft_consider(offset, word) : 0;
}

/* Drafts the pattern with @key, less the words that changed. False if it is another stack's. */
__noinline int draft_refine(__u64 key, __u64 base, __u32 stack)
{
	const struct shared_pattern *shared = pattern_at(key);
	__u64 version = load(shared->writes_ended);

	fence();
	if (load(shared->key) != key || load(shared->pattern.stack) != stack)
		return false;
	for (__u64 i = 0; i < PATTERN_WORDS && shared->pattern.offsets[i] != PATTERN_END; i++)
		draft_consider_again(base, shared->pattern.offsets[i], shared->pattern.words[i]);
	fence();
	return load(shared->writes_begun) == version;
}

/* If it comes to the end of a page, where a stack may end, it returns the words that it read. */
__noinline int draft_scan(__u64 base, __u64 offset)
{
	for (int i = 0; i < SCAN_STEP_WORDS; i++) {
		__u64 word = kernel_code(read_word(base + offset));

		if (in_range(&globals.memory.statics, word))
			draft_consider(offset, word);
		offset += sizeof(word);
		if ((base + offset) % SCAN_PAGE_SIZE == 0)
			return i + 1;
	}
	return 0;
}

/*
 * Whether the stack ends with the page below @address. Beyond it lies a guard page, and before
 * Linux 5.14 each fault in a kprobe counts as a miss. An interrupt's stack ends with a link to the
 * task's.
 */
__noinline int stack_ends_at(__u64 address)
{
	__u64 stack = read_member(bpf_get_current_task(), struct task_struct, stack);

	if (address - stack <= KERNEL_STACK_SIZE)
		return address - stack == KERNEL_STACK_SIZE;
	return read_word(address - sizeof(__u64)) - stack < KERNEL_STACK_SIZE;
}

/* These two give 1 or 0. */
static __always_inline __u64 is_nonzero(__u64 word)
{
	return unrelated(word | -word) >> 63;
}

__noinline __u64 in_tracer(__u64 address)
{
	return in_range(&globals.memory.tracer, address);
}

__noinline __u64 in_stack_mover(__u64 address)
{
	return in_range(&globals.memory.stack_mover, address);
}

/*
 * Chooses the frames that must be found. The tracer's own lie below @base; for a kprobe that is
 * only the probed address. With a link register, so may the frame after those. The entry code at
 * the far end follows from the function that it calls, and is on another stack or beyond a gap of
 * random size.
 *
 * An exception in a program leaves the same frames as one in the kernel, whose stack goes on. Only
 * the depth tells them apart. An interrupt's stack is cut there anyway.
 */
__noinline int draft_choose_frames(__u64 base, __u32 probed, __u32 interrupt)
{
	struct cpu_state *cpu = this_cpu();
	__u64 first = probed << HAS_LINK_REGISTER, end = 0, before_gap = 0;
	const __u64 *last;

	if (!cpu)
		return false;
	/* Zeros follow the frames. No branches, which the verifier would follow in every
	 * combination. */
	for (__u64 i = 0; i < STACK_DEPTH; i++) {
		__u64 frame = cpu->frames[AT_BEGIN][i];

		end += is_nonzero(frame);
		first += (i + 1 + HAS_LINK_REGISTER) * (in_tracer(frame) & ~is_nonzero(first));
		if (HAS_FRAMES_BEYOND_GAP)
			before_gap += (i + 1) * (in_stack_mover(frame) & ~is_nonzero(before_gap));
	}
	last = element(cpu->frames[AT_BEGIN], end - 1);
	if (!last)
		return false;
	cpu->draft.first = first;
	cpu->draft.end = end;
	cpu->draft.pattern.depth = !interrupt && enters_interrupt(*last) ? pattern_depth(base) : 0;
	if (in_range(&globals.memory.entry_code, *last))
		cpu->draft.end--;
	if (before_gap)
		cpu->draft.end = before_gap;
	return cpu->draft.first && cpu->draft.first < cpu->draft.end;
}

/* A writer has the pattern if it alone began since the last one ended. */
static __always_inline void pattern_write(__u64 key, const struct pattern *pattern)
{
	struct shared_pattern *shared = pattern_ways(key);
	__u64 version;

	if (shared[1].key == key ||
	    (shared->key && shared->key != key && (!shared[1].key || bpf_get_prandom_u32() & 1)))
		shared++;
	version = load(shared->writes_ended);
	atomic_add(&shared->writes_begun, 1);
	if (load(shared->writes_begun) != version + 1) {
		atomic_add(&shared->writes_begun, -1);
		return;
	}
	fence();
	shared->key = key;
	bpf_probe_read_kernel(&shared->pattern, sizeof(*pattern), pattern);
	fence();
	atomic_add(&shared->writes_ended, 1);
}

/* Mends the pattern at @parent if it is this @stack's; else adds one at @key, if that is not 0. */
__noinline int pattern_make(__u64 key, __u64 parent, __u64 base, __u32 stack)
{
	struct cpu_state *cpu = this_cpu();
	struct draft *draft;
	__u64 offset = 0, count;

	if (!cpu)
		return 0;
	draft = &cpu->draft;
	draft_restart(draft);
	if (parent && draft_refine(parent, base, stack) && draft_is_whole(draft)) {
		key = parent;
	} else {
		draft_restart(draft);
		for (int step = 0;; step++) {
			__u64 words;

			if (step == SCAN_STEPS || !key)
				return 0;
			words = draft_scan(base, offset);
			if (words && draft_is_whole(draft))
				break;
			offset += (words ?: SCAN_STEP_WORDS) * sizeof(__u64);
			if (words && stack_ends_at(base + offset))
				return 0;
		}
	}
	count = draft->count;
	barrier_var(count);
	if (count >= PATTERN_WORDS)
		return 0;
	draft->pattern.offsets[count] = PATTERN_END;
	draft->pattern.words[count] = HASH_SEED;
	draft->pattern.stack = stack;
	pattern_write(key, &draft->pattern);
	return 0;
}

/* Remembers the @stack at @base, which has just been unwound into this CPU's frames. */
__noinline int pattern_learn(__u64 root, __u64 base, __u32 stack, __u32 probed, __u32 interrupt)
{
	__u64 key = root, parent = 0;

	if (!draft_choose_frames(base, probed, interrupt))
		return 0;
	for (int hop = 0; hop < PATTERN_HOPS; hop++) {
		__u64 next = pattern_try(key, base);

		/* If it is a stack's id, another CPU has just learned it. */
		if (!(next & PATTERN_KEY))
			return next ? 0 : pattern_make(key, parent, base, stack);
		parent = key;
		key = next;
	}
	return pattern_make(0, parent, base, stack);
}
