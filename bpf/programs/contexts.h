/*
 * Finding a context by its key: a task_struct's address, since all idle tasks have pid 0. An entry
 * lasts as long as its task.
 *
 * Every wake-up on the machine looks here, and mostly finds nothing. A hash map takes four times
 * the instructions, and a lock of its own to insert. Here a key has a fixed sequence of places, and
 * the first says how far a search must go. Only one program at a time may make or drop one key.
 */
#pragma once

#include "bpf/programs/tables.h"

#define CONTEXT_PLACES 32
#define NO_CONTEXT 0xffffffffU

SHARED_ARRAY(context_slots, struct context_slot);
SHARED_ARRAY(context_items, struct context);

/* The first of a key's hashes is made from the key, and each of the others from the one before. */
static __always_inline __u64 context_hash(__u64 previous)
{
	return previous * 0x9e3779b97f4a7c15ULL;
}

static __always_inline __u64 context_place(__u64 hash)
{
	return (hash >> 32) * settings.context_count >> 32;
}

/* For a key that is not in its first place. The attempt that found it is in the high half. */
__noinline __u64 context_search(__u64 key, __u32 reach)
{
	__u64 hash = context_hash(key);

	for (__u64 attempt = 1; attempt < CONTEXT_PLACES && attempt <= unrelated(reach);
	     attempt++) {
		__u64 place = context_place(hash = context_hash(hash));
		const struct context_slot *slot = array_item(&context_slots, place);

		if (!slot)
			break;
		if (load(slot->key) == key)
			return attempt << 32 | place;
	}
	return NO_CONTEXT;
}

static __always_inline struct context *context_find(__u64 key)
{
	__u64 place = context_place(context_hash(key));
	const struct context_slot *first = array_item(&context_slots, place);

	if (!first || !key)
		return NULL;
	if (load(first->key) != key) {
		if (likely(!load(first->reach)))
			return NULL;
		place = context_search(key, first->reach);
	}
	return array_item(&context_items, place);
}

__noinline int context_take_place(__u64 key, __u64 hash, __u64 attempt)
{
	__u64 place = context_place(hash);
	struct context_slot *first = array_item(&context_slots, context_place(context_hash(key)));
	struct context_slot *slot = array_item(&context_slots, place);
	struct context *context = array_item(&context_items, place);

	if (!first || !slot || !context || load(slot->claims) || !claim(&slot->claims))
		return false;
	__builtin_memset(context, 0, sizeof(*context));
	atomic_add(&first->reach, attempt);
	slot->key = key;
	return true;
}

__noinline int context_add(__u64 key)
{
	__u64 hash = key;

	for (__u64 attempt = 0; attempt < CONTEXT_PLACES; attempt++)
		if (context_take_place(key, hash = context_hash(hash), attempt))
			return true;
	return false;
}

/* NULL when there is no room. */
static __always_inline struct context *context_make(__u64 key)
{
	struct context *context = context_find(key);

	if (context || !key || !context_add(key))
		return context;
	return context_find(key);
}

__noinline int context_drop(__u64 key)
{
	struct context_slot *first = array_item(&context_slots, context_place(context_hash(key))),
			    *slot;
	__u64 found;

	if (!first || !key)
		return 0;
	found = load(first->key) == key ? context_place(context_hash(key))
					: context_search(key, first->reach);
	slot = array_item(&context_slots, found);
	if (!slot)
		return 0;
	slot->key = 0;
	atomic_add(&first->reach, -(found >> 32));
	unclaim(&slot->claims);
	return 0;
}
