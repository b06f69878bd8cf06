/*
 * Waits for a folio, a buffer or another bit, read from the task's entry in a wait queue. The
 * entry lies on its stack, and says which bit of which word it waits for.
 */
#pragma once

#include "bpf/programs/object_types.h"
#include "bpf/programs/tables.h"
#include "bpf/slow_paths.h"

#define WQ_FLAG_EXCLUSIVE 1
#define PF_KTHREAD 0x00200000
/* How much of a stack is read at a time, and how many of a queue's entries are looked at. */
#define ENTRY_SEARCH_WORDS 32
#define QUEUE_SEARCH_ENTRIES 64
#define BLOCK_SIZE_MIN 512

#define ENTRY_WORDS (sizeof(struct wait_entry) / sizeof(__u64))
#define in_entry(member) __builtin_offsetof(struct wait_entry, member)

/* How a wait_page_queue and a wait_bit_queue_entry both start. */
struct waited_bit {
	__u64 word;
	int number;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* clang 19 crashes on the offset of an empty struct. */
struct wait_queue_entry___bits {
	unsigned int flags;
};

struct wait_page_queue___bits {
	struct wait_queue_entry___bits wait;
};

struct wait_bit_queue_entry___bits {
	struct wait_queue_entry___bits wq_entry;
};

struct wait_queue_head___bits {
	struct list_head head;
};

struct buffer_head___bits {
	void *b_page, *b_end_io;
	unsigned long b_size;
};

struct task_struct___bits {
	unsigned int flags;
};

#pragma clang attribute pop

enum pageflags___bits {
	PG_locked___bits,
	PG_uptodate___bits,
	PG_writeback___bits,
	PG_swapcache___bits,
	PG_swapbacked___bits,
};

enum buffer_bit {
	BUFFER_UPTODATE,
	BUFFER_DIRTY,
	BUFFER_LOCK,
	BUFFER_SUBMITTED, /* BH_Req: it has been, at some time */
};

#define page_bit(name) bpf_core_enum_value(enum pageflags___bits, name##___bits)

struct wait_functions wait_functions;

SHARED_ARRAY(slow_path_cpus, struct slow_path_cpu);

/* A function that is verified by itself can return only one word, so it leaves the rest here. */
static __always_inline struct slow_path_cpu *this_slow_path_cpu(void)
{
	return array_item(&slow_path_cpus, bpf_get_smp_processor_id());
}

/* Always true. */
__noinline int wait_found(__u64 object, __u64 type, __u64 mode, __u64 flags)
{
	struct slow_path_cpu *cpu = this_slow_path_cpu();

	if (type != WAIT_BIT_LOCK)
		object += part_tag(part_of_mode(mode));
	if (cpu)
		cpu->found = (struct probed_wait){ object, mode << 8 | type, flags, false };
	return true;
}

/* The first entry of @task's, with either function, that is near @base and still queued; or 0. */
__noinline __u64 entry_on_stack(__u64 base, __u64 task, __u64 function, __u64 other)
{
	__u64 words[ENTRY_SEARCH_WORDS];

	if (bpf_probe_read_kernel(words, sizeof(words), (const void *)base))
		return 0;
#pragma unroll
	for (__u64 i = 0; i + ENTRY_WORDS <= ENTRY_SEARCH_WORDS; i++) {
		const struct wait_entry *entry = (const void *)&words[i];

		if (entry->task == task &&
		    (entry->function == function || entry->function == other) &&
		    entry->next != base + i * sizeof(*words) + in_entry(next))
			return base + i * sizeof(*words);
	}
	return 0;
}

/* What an earlier wait left on the stack may look like an entry. Either neighbour may be leaving.
 */
static __always_inline bool entry_is_queued(__u64 entry)
{
	__u64 link = entry + in_entry(next);

	return read_word(read_word(link) + sizeof(link)) == link ||
	       read_word(read_word(entry + in_entry(previous))) == link;
}

static __always_inline bool is_exclusive(__u64 entry)
{
	return read_u32(entry + in_entry(flags)) & WQ_FLAG_EXCLUSIVE;
}

static __always_inline bool is_kernel_thread(__u64 task)
{
	return read_member_u32(task, struct task_struct___bits, flags) & PF_KTHREAD;
}

static __always_inline __u64 entry_offset(bool for_folio)
{
	return for_folio ? offset_in(struct wait_page_queue___bits, wait)
			 : offset_in(struct wait_bit_queue_entry___bits, wq_entry);
}

static __always_inline struct waited_bit waited_bit_at(__u64 start)
{
	return (struct waited_bit){ read_word(start), (int)read_u32(start + sizeof(__u64)) };
}

/* A function of its own is verified once. */
__noinline int entry_shares_bit(__u64 entry, __u64 offset, __u64 word, int number)
{
	struct waited_bit bit = waited_bit_at(entry - offset);

	return bit.word == word && bit.number == number &&
	       !is_kernel_thread(read_word(entry + in_entry(task)));
}

/*
 * Whether the task of @entry waits behind another for the same I/O. Else it only waits for the
 * device. So do the kernel's own threads, which see that I/O through for those who asked for it.
 *
 * The search goes from @link, which is its own or else the head's, towards the older entries. Those
 * that only wait for a bit join at the head, and all others at the tail. The head is no entry.
 */
__noinline int entry_has_one_ahead(__u64 entry, __u64 link, __u32 for_folio)
{
	__u64 offset = entry_offset(for_folio), function = read_word(entry + in_entry(function));
	bool at_tail = link == entry + in_entry(next) && (for_folio || is_exclusive(entry));
	struct waited_bit own = waited_bit_at(entry - offset);
	__u64 step = unrelated(at_tail ? sizeof(link) : 0);

	if (is_kernel_thread(read_word(entry + in_entry(task))))
		return false;
	for (int i = 0; i < QUEUE_SEARCH_ENTRIES; i++) {
		__u64 other;

		link = read_word(link + step);
		other = link - in_entry(next);
		if (other == entry || read_word(other + in_entry(function)) != function)
			break;
		if (entry_shares_bit(other, offset, own.word, own.number))
			return true;
	}
	return false;
}

/* A folio that has no contents yet is being read, unless a task makes them in memory. */
static __always_inline bool folio_is_being_read(__u64 folio)
{
	__u64 flags = read_word(folio);

	if (flags >> page_bit(PG_uptodate) & 1)
		return false;
	if (flags >> page_bit(PG_swapbacked) & 1)
		return flags >> page_bit(PG_swapcache) & 1;
	return read_member(folio, struct page, mapping);
}

__noinline int find_folio_wait(__u64 entry)
{
	struct waited_bit bit = waited_bit_at(entry - entry_offset(true));
	__u64 part = PART_FOLIO_WRITEBACK;

	if (bit.number == (int)page_bit(PG_locked))
		part = folio_is_being_read(bit.word) ? PART_FOLIO_READING : PART_FOLIO_LOCKED;
	else if (bit.number != (int)page_bit(PG_writeback))
		return false;
	if (part != PART_FOLIO_LOCKED && !entry_has_one_ahead(entry, entry + in_entry(next), true))
		return false;
	return wait_found(bit.word, WAIT_FOLIO, mode_with_part(WAIT_EXCLUSIVE, part),
			  WAIT_ONLY_WAKES);
}

/* A buffer_head starts with its state. Its cache may be merged with others, so its shape tells. */
static __always_inline bool is_buffer_lock(struct waited_bit bit)
{
	__u64 size;

	if (!bpf_core_type_exists(struct buffer_head___bits))
		return false;
	size = read_member(bit.word, struct buffer_head___bits, b_size);
	return bit.number == BUFFER_LOCK && size >= BLOCK_SIZE_MIN && !(size & (size - 1)) &&
	       (__s64)read_member(bit.word, struct buffer_head___bits, b_page) < 0;
}

/* Nothing marks a write that is under way. Its buffer was made clean for it, and submitted. */
static __always_inline bool buffer_is_under_io(__u64 buffer)
{
	__u64 state = read_word(buffer);

	if (!(state >> BUFFER_SUBMITTED & 1))
		return false;
	if (!(state >> BUFFER_UPTODATE & 1))
		return true;
	if (bpf_core_field_exists(struct buffer_head___bits, b_end_io) &&
	    read_member(buffer, struct buffer_head___bits, b_end_io) ==
		    wait_functions.end_buffer_read)
		return false;
	return !(state >> BUFFER_DIRTY & 1);
}

/* @link is where to look for older entries from. A task that @takes no lock waits for a buffer. */
__noinline int find_bit_wait(__u64 entry, __u64 link, __u32 takes)
{
	struct waited_bit bit = waited_bit_at(entry - entry_offset(false));
	__u64 number = (__u32)bit.number, part = PART_BUFFER_LOCKED;

	if (!is_buffer_lock(bit))
		return takes && wait_found(bit.word + number / 64 * sizeof(__u64), WAIT_BIT_LOCK,
					   mode_with_part(WAIT_EXCLUSIVE, number % 64), 0);
	if (buffer_is_under_io(bit.word)) {
		if (!entry_has_one_ahead(entry, link, false))
			return false;
		part = PART_BUFFER_IO;
	}
	return wait_found(bit.word, WAIT_BUFFER, mode_with_part(WAIT_EXCLUSIVE, part),
			  takes ? 0 : WAIT_ONLY_WAKES);
}

/* For any entry that is queued. */
static __always_inline bool find_entry_wait(__u64 entry)
{
	__u64 function = read_word(entry + in_entry(function));

	if (function == wait_functions.wake_page)
		return find_folio_wait(entry);
	return function == wait_functions.wake_bit &&
	       find_bit_wait(entry, entry + in_entry(next), is_exclusive(entry));
}

/* At __wait_on_bit_lock(), whose entry is not queued yet. */
static __always_inline bool find_bit_lock_wait(__u64 queue, __u64 bit_entry)
{
	return find_bit_wait(bit_entry + entry_offset(false),
			     queue + offset_in(struct wait_queue_head___bits, head), true);
}

/*
 * At io_schedule(). Every wait for a folio sleeps there, from a function that allows no probe and
 * that most of its callers jump to. A wait to take a bit has begun further out.
 */
static __always_inline bool find_io_wait(__u64 stack_pointer)
{
	__u64 entry = entry_on_stack(stack_pointer, bpf_get_current_task(),
				     wait_functions.wake_page, wait_functions.wake_bit);

	if (!entry || !entry_is_queued(entry))
		return false;
	if (read_word(entry + in_entry(function)) == wait_functions.wake_bit && is_exclusive(entry))
		return false;
	return find_entry_wait(entry);
}
