/*
 * What a thread of CPython or HotSpot waits for, and where in its program. Both keep a thread's
 * state under a key of pthread_setspecific(), so it is found with no probe and no symbol.
 */
#pragma once

#include "bpf/managed.h"
#include "bpf/programs/futex_threads.h"
#include "bpf/programs/object_types.h"

#define THREAD_KEYS 32
#define CPYTHON_THREAD_INTERPRETER 16
#define CPYTHON_GIL_SIZE 208
#define CPYTHON_GIL_LAST_HOLDER 8
#define CPYTHON_FRAME_OF_C 3
#define SEGMENT_HOPS 24
#define SEGMENT_IS_FREE 0xff

/* By the pid, or a CPYTHON_KEY(). */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct managed_runtime);
} managed_runtimes SEC(".maps");

static __always_inline struct managed_runtime *runtime_of(__u32 key)
{
	/* Without --user there is no such map. */
	return watches_futexes ? bpf_map_lookup_elem(&managed_runtimes, &key) : NULL;
}

struct mm_struct___program {
	void *exe_file;
} __attribute__((preserve_access_index));

/* By its program's name, for a process that user space has not yet met; 0 if it is no python3.N. */
__noinline __u32 cpython_key(void)
{
	__u64 mm = read_member(bpf_get_current_task(), struct task_struct, mm);
	__u64 file = read_member(mm, struct mm_struct___program, exe_file);
	__u64 dentry = read_member(file, struct file, f_path.dentry);
	union {
		char text[2 * sizeof(__u64)];
		__u64 words[2];
	} name = {}, start = { "python3." };

	bpf_probe_read_kernel_str(name.text, sizeof(name),
				  (const void *)read_member(dentry, struct dentry, d_name.name));
	return name.words[0] == start.words[0] && !(name.words[1] >> 16)
		       ? CPYTHON_KEY(name.words[1])
		       : 0;
}

/* What pthread_self() gives a task, if its C library is the one that @place is for. */
static __always_inline __u64 thread_self(__u64 task, __u64 place)
{
	return read_word(task + thread_word_offset(place % 2)) + thread_word_distance(place % 2);
}

/* Even places are glibc's keys, from that; and odd ones musl's, in its array. */
static __always_inline __u64 key_offset(__u64 place)
{
	return place % 2 ? place / 2 * sizeof(__u64)
			 : GLIBC_THREAD_KEYS + (place + 1) * sizeof(__u64);
}

/* Returns the state there, or 0. */
__noinline __u64 state_at_key(__u32 key, __u64 place)
{
	const struct managed_runtime *runtime = runtime_of(key);
	__u64 self = thread_self(bpf_get_current_task(), place), state, holder;

	if (!runtime)
		return 0;
	state = user_word((place % 2 ? user_word(self + MUSL_THREAD_KEYS) : self) +
			  key_offset(place));
	if (!state)
		return 0;
	holder = runtime->thread_os_thread ? user_word(state + runtime->thread_os_thread) : state;
	return user_word(holder + runtime->pthread_id) == self ? state : 0;
}

/* The current thread's PyThreadState or Thread; 0 if it has none. */
__noinline __u64 managed_thread(__u32 key)
{
	struct managed_runtime *runtime = runtime_of(key);

	if (!runtime)
		return 0;
	if (runtime->key_place)
		return state_at_key(key, runtime->key_place - 1);
	for (__u64 place = 0; place < 2 * THREAD_KEYS; place++) {
		__u64 state = state_at_key(key, place);

		if (state) {
			runtime->key_place = key & PID_OUTSIDE ? 0 : place + 1;
			return state;
		}
	}
	return 0;
}

static __always_inline void managed_push(struct user_walk *walk, __u64 code, __u64 position)
{
	walk_push(walk, code);
	walk_push(walk, position | MANAGED_MARK);
	walk_shape(walk)->frame_count++;
}

/* The walk's frame pointer is the frame. */
__noinline int cpython_step(__u32 key)
{
	struct user_walk *walk = array_item(&user_walks, 0);
	const struct managed_runtime *runtime = runtime_of(key);
	const struct cpython_layout *layout;
	__u64 frame, code;

	if (!walk || !runtime || !walk->fp)
		return WALK_ENDED;
	layout = &runtime->cpython;
	frame = walk->fp;
	walk->fp = user_word(frame + layout->frame_previous);
	if (layout->frame_owner &&
	    (__u8)user_word(frame + layout->frame_owner) == CPYTHON_FRAME_OF_C)
		return WALK_GOES_ON;
	code = user_word(frame + layout->frame_code);
	if (!code)
		return WALK_ENDED;
	managed_push(walk, code, user_word(frame + layout->frame_position));
	return WALK_GOES_ON;
}

__noinline __u32 cpython_stack(__u32 key, __u64 thread, __u32 use_and_flags, __u64 subject)
{
	struct user_walk *walk = array_item(&user_walks, 0);
	const struct managed_runtime *runtime = runtime_of(key);
	int limit = subject ? MANAGED_FRAME_LIMIT : GIL_FRAME_LIMIT;

	if (!walk || !runtime)
		return 0;
	walk_begin(0, STACK_CPYTHON, use_and_flags, subject | MANAGED_MARK);
	walk->fp = user_word(thread + runtime->cpython.thread_frame);
	if (runtime->cpython.has_cframe)
		walk->fp = user_word(walk->fp + runtime->cpython.cframe_frame);
	for (int i = 0; i < limit; i++)
		if (cpython_step(key) != WALK_GOES_ON)
			break;
	return walk_intern(0);
}

/* The thread's GIL, if @futex is a part of that; or 0. */
static __always_inline __u64 cpython_gil_around(const struct cpython_layout *layout, __u64 thread,
						__u64 futex)
{
	__u64 interpreter = user_word(thread + CPYTHON_THREAD_INTERPRETER);
	__u64 gil = layout->interpreter_runtime
			    ? user_word(interpreter + layout->interpreter_runtime) + layout->gil
			    : user_word(interpreter + layout->gil);

	return futex - gil < CPYTHON_GIL_SIZE ? gil : 0;
}

/* The CodeBlob that holds @address, or 0. */
__noinline __u64 hotspot_blob(__u32 key, __u64 heap_index, __u64 address)
{
	const struct managed_runtime *runtime = runtime_of(key);
	const struct code_heap *heap = runtime ? element(runtime->hotspot.heaps, heap_index) : NULL;
	__u64 segment;

	if (!runtime || !heap || !in_range(&heap->code, address))
		return 0;
	segment = (address - heap->code.start) >> (heap->segment_shift & 63);
	for (int i = 0; i < SEGMENT_HOPS; i++) {
		__u8 hop;

		if (bpf_probe_read_user(&hop, sizeof(hop),
					(const void *)(heap->segment_map + segment)) ||
		    hop == SEGMENT_IS_FREE)
			break;
		if (!hop)
			return heap->code.start + (segment << (heap->segment_shift & 63)) +
			       runtime->hotspot.block_blob;
		segment -= hop;
	}
	return 0;
}

static __always_inline __u64 word_in_frame(__u64 pointer, __s64 index)
{
	return user_word(pointer + index * sizeof(__u64));
}

__noinline int hotspot_step(__u32 key)
{
	struct user_walk *walk = array_item(&user_walks, 0);
	const struct managed_runtime *runtime = runtime_of(key);
	__u64 blob = 0, links;
	__s32 size;

	if (!walk || !runtime)
		return WALK_ENDED;
	if (in_range(&runtime->hotspot.interpreter, walk->ip)) {
		__u64 method = word_in_frame(walk->fp, HOTSPOT_FRAME_METHOD);

		if (!method)
			return WALK_ENDED;
		managed_push(walk, method, word_in_frame(walk->fp, HOTSPOT_FRAME_BYTECODE));
		walk->sp = word_in_frame(walk->fp, HOTSPOT_FRAME_SENDER_SP);
		links = walk->fp;
	} else {
		for (__u64 heap = 0; heap < HOTSPOT_CODE_HEAPS && !blob; heap++)
			blob = hotspot_blob(key, heap, walk->ip);
		size = blob ? user_word(blob + runtime->hotspot.blob_frame_size) : 0;
		if (size <= 0)
			return WALK_ENDED;
		managed_push(walk, blob | HOTSPOT_COMPILED, walk->ip);
		walk->sp += size * sizeof(__u64);
		links = walk->sp - 2 * sizeof(__u64);
	}
	walk->fp = word_in_frame(links, 0);
	walk->ip = user_code(word_in_frame(links, 1));
	return WALK_GOES_ON;
}

/* Adds its Java frames to the walk that has been begun. */
__noinline __u32 hotspot_stack(__u32 key, __u64 thread)
{
	struct user_walk *walk = array_item(&user_walks, 0);
	const struct managed_runtime *runtime = runtime_of(key);

	if (!walk || !runtime)
		return 0;
	walk->sp = user_word(thread + runtime->hotspot.thread_java_sp);
	walk->fp = user_word(thread + runtime->hotspot.thread_java_fp);
	walk->ip =
		user_word(thread + runtime->hotspot.thread_java_pc) ?: word_in_frame(walk->sp, -1);
	for (int i = 0; i < MANAGED_FRAME_LIMIT; i++)
		if (hotspot_step(key) != WALK_GOES_ON)
			break;
	return walk_intern(0);
}

/* Whether Java code has called it. The JVM's other threads have other things at that offset. */
static __always_inline bool hotspot_has_frames(const struct hotspot_layout *layout, __u64 thread,
					       __u64 sp)
{
	__u64 java_sp = user_word(thread + layout->thread_java_sp);

	return java_sp > sp && java_sp < user_word(thread + layout->thread_stack_base);
}

static __always_inline __u64 expand(const struct compression *compression, __u64 word)
{
	if (!compression->is_used)
		return word;
	return (__u32)word ? compression->base + ((__u64)(__u32)word << (compression->shift & 63))
			   : 0;
}

/* The object that LockSupport.park() was given, or 0. */
static __always_inline __u64 hotspot_blocker(const struct hotspot_layout *layout, __u64 thread)
{
	__u64 object = user_word(thread + layout->thread_object);

	if (layout->has_handles)
		object = user_word(object);
	return layout->object_blocker && object
		       ? expand(&layout->objects, user_word(object + layout->object_blocker))
		       : 0;
}
