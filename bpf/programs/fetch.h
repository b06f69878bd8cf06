/* Reads an argument at a probe, as tracefs would. A page that is not in memory is a fault. */
#pragma once

#include "bpf/fetch.h"
#include "bpf/programs/registers.h"

/* No offset leads from here to memory. */
#define NOWHERE (1ULL << 62)

/* 0, or an error number. */
static __always_inline long fetch_bytes(const struct fetch *fetch, __u64 address, void *into,
					__u32 size)
{
	if (fetch->in_program || (__s64)address >= 0)
		return bpf_probe_read_user(into, size, (const void *)address);
	return bpf_probe_read_kernel(into, size, (const void *)address);
}

/* The pointer at @address; or NOWHERE. */
__noinline __u64 fetch_pointer(__u64 address, __u32 in_program)
{
	__u64 word;

	if (in_program || (__s64)address >= 0)
		return bpf_probe_read_user(&word, sizeof(word), (const void *)address) ? NOWHERE
										       : word;
	return bpf_probe_read_kernel(&word, sizeof(word), (const void *)address) ? NOWHERE : word;
}

/* The value; or if that is in memory, its address. @saved is for FETCH_SAVED. */
static __always_inline __u64 fetch_follow(const struct fetch *fetch, __u64 context, __u64 saved)
{
	__u64 value = fetch->constant;

	if (fetch->base == FETCH_REGISTER)
		value = read_word(context + value);
	else if (fetch->base == FETCH_SAVED)
		value = read_word(saved + value);
	else if (fetch->base == FETCH_RECORD)
		value = context;
	else if (fetch->base == FETCH_DYNAMIC)
		value = context + (__u16)read_u32(context + value);
	else if (fetch->base == FETCH_COMM)
		value = bpf_get_current_task() + offset_in(struct task_struct, comm);
	for (__u64 i = 0; i < FETCH_LOADS && i < fetch->load_count; i++)
		value = fetch_pointer(value + fetch->loads[i], fetch->in_program);
	return value + fetch->offset;
}

/* These take what fetch_follow() gave. */

/* Extended to 64 bits. False for a fault. */
static __always_inline bool fetch_number(const struct fetch *fetch, __u64 found, __u64 *number)
{
	__u64 above = (64 - fetch->shift - fetch->width) & 63, spare = (64 - fetch->width) & 63;
	__u64 word = fetch->in_memory ? 0 : found;
	bool faulted =
		fetch->in_memory && fetch_bytes(fetch, found, &word, ((fetch->size - 1) & 7) + 1);

	*number = fetch->is_signed ? (__u64)((__s64)(word << above) >> spare)
				   : word << above >> spare;
	return !faulted;
}

/* The length with the NUL; or below 0 for a fault. */
static __always_inline long fetch_text(const struct fetch *fetch, __u64 found, void *into,
				       __u32 size)
{
	if (fetch->in_program || (__s64)found >= 0)
		return bpf_probe_read_user_str(into, size, (const void *)found);
	return bpf_probe_read_kernel_str(into, size, (const void *)found);
}
