/*
 * What kind of memory a lock lies in. This must be found out during the wait: by the time of the
 * report, the object may have been freed and its memory put to another use.
 */
#pragma once

#include "bpf/programs/tables.h"

#define SLUB_ORDER_SHIFT 16

/* Linux 6.13. */
extern struct kmem_cache *bpf_get_kmem_cache(__u64 address) __ksym __weak;
const volatile __u8 has_get_kmem_cache;

/* An enum lock_class, an origin and an offset in one word, since that is all a call can return. */
#define evidence(class, origin, offset) ((__u64)(class) << 56 | (__u64)(origin) << 32 | (offset))
#define evidence_class(word) ((word) >> 56)
#define evidence_origin(word) (((word) >> 32) & 0xffffff)
#define evidence_offset(word) ((__u32)(word))

#define RETURN_IF_INSIDE(lock, object, type, known)                   \
	do {                                                          \
		__u64 offset_ = (lock) - (object);                    \
		if (offset_ < bpf_core_type_size(type))               \
			return evidence(CLASS_KNOWN, known, offset_); \
	} while (0)

static __always_inline __u64 task_evidence(__u64 lock)
{
	__u64 task = bpf_get_current_task();

	RETURN_IF_INSIDE(lock, task, struct task_struct, KNOWN_TASK);
	RETURN_IF_INSIDE(lock, read_member(task, struct task_struct, mm), struct mm_struct,
			 KNOWN_MM);
	RETURN_IF_INSIDE(lock, read_member(task, struct task_struct, sighand),
			 struct sighand_struct, KNOWN_SIGHAND);
	RETURN_IF_INSIDE(lock, read_member(task, struct task_struct, signal), struct signal_struct,
			 KNOWN_SIGNAL);
	RETURN_IF_INSIDE(lock, read_member(task, struct task_struct, files), struct files_struct,
			 KNOWN_FILES);
	RETURN_IF_INSIDE(lock, read_member(task, struct task_struct, fs), struct fs_struct,
			 KNOWN_FS);
	return 0;
}

__noinline __u64 node_evidence(__u64 lock)
{
	for (__u64 i = 0; i < NODES_MAX && i < globals.memory.node_count; i++)
		RETURN_IF_INSIDE(lock, globals.memory.nodes[i], struct pglist_data, KNOWN_NODE);
	return 0;
}

/* A memory cgroup's lruvec comes from kmalloc. Its pointer back to a node gives it away. */
static __always_inline __u64 lruvec_evidence(__u64 lock, __u64 offset)
{
	__u64 inner;

	if (!bpf_core_field_exists(struct lruvec, lru_lock) ||
	    !bpf_core_field_exists(struct lruvec, pgdat))
		return 0;
	inner = offset_in(struct lruvec, lru_lock);
	if (offset != offset_in(struct mem_cgroup_per_node, lruvec) + inner ||
	    node_evidence(read_member(lock - inner, struct lruvec, pgdat)) !=
		    evidence(CLASS_KNOWN, KNOWN_NODE, 0))
		return 0;
	return evidence(CLASS_KNOWN, KNOWN_LRUVEC, inner);
}

static __always_inline __u64 head_page(__u64 page)
{
	__u64 link = bpf_core_field_exists(struct page, compound_info)
			     ? read_member(page, struct page, compound_info)
			     : read_member(page, struct page, compound_head);

	if (!(link & 1))
		return page;
	/* It is the head's address or, in newer kernels, a mask that gives it. */
	return in_range(&globals.memory.page_array, link) ? link - 1 : page & link;
}

static __always_inline bool page_is_slab(__u64 page)
{
	if (bpf_core_enum_value_exists(enum pageflags, PG_slab))
		return read_word(page) >> bpf_core_enum_value(enum pageflags, PG_slab) & 1;
	if (bpf_core_enum_value_exists(enum pagetype, PGTY_slab))
		return read_member_u32(page, struct page, page_type) >> 24 ==
		       bpf_core_enum_value(enum pagetype, PGTY_slab);
	if (bpf_core_enum_value_exists(enum pagetype___bits, PG_slab___bits)) {
		__u32 type = read_member_u32(page, struct page, page_type);

		return type >> 31 &&
		       !(type & bpf_core_enum_value(enum pagetype___bits, PG_slab___bits));
	}
	return false;
}

struct slab_place {
	__u64 cache;
	__u64 start; /* of the slab's memory */
};

static __always_inline __u64 kernel_cache_of(__u64 address)
{
	const struct kmem_cache *cache = bpf_get_kmem_cache(address);

	/* Through memory, so that the verifier sees a number. */
	return read_word((__u64)&cache);
}

/* Without the page array, a slab's start is certain only if all the cache's slabs have one size. */
static __always_inline bool find_slab_by_alignment(__u64 lock, struct slab_place *slab)
{
	__u32 order = read_member_u32(slab->cache, struct kmem_cache, oo.x) >> SLUB_ORDER_SHIFT;

	slab->start = lock & -(1ULL << (globals.memory.page_shift + order));
	return order == read_member_u32(slab->cache, struct kmem_cache, min.x) >> SLUB_ORDER_SHIFT;
}

static __always_inline __u64 page_of(__u64 address)
{
	const struct memory_layout *memory = &globals.memory;

	return memory->page_array.start +
	       ((address - memory->direct_map.start) >> memory->page_shift) *
		       bpf_core_type_size(struct page);
}

/* Where the first page of a slab has its cache. */
static __always_inline __u64 cache_pointer(__u64 head)
{
	if (bpf_core_field_exists(struct page, slab_cache))
		return head + offset_in(struct page, slab_cache);
	return bpf_core_field_exists(struct slab, slab_cache)
		       ? head + offset_in(struct slab, slab_cache)
		       : 0;
}

/* The address of a word that changes if the memory of @lock goes to another cache; or 0. */
__noinline __u64 memory_witness(__u64 lock)
{
	return in_range(&globals.memory.direct_map, lock) ? cache_pointer(head_page(page_of(lock)))
							  : 0;
}

static __always_inline bool find_slab(__u64 lock, struct slab_place *slab)
{
	const struct memory_layout *memory = &globals.memory;
	__u64 page_size = bpf_core_type_size(struct page), page, head, frame;

	/* Only SLUB has `oo`. KFENCE puts its objects anywhere in their page. */
	if (!bpf_core_field_exists(struct kmem_cache, oo) || in_range(&memory->kfence_pool, lock))
		return false;
	if (has_get_kmem_cache) {
		slab->cache = kernel_cache_of(lock);
		if (!slab->cache)
			return false;
		if (!memory->direct_map.size)
			return find_slab_by_alignment(lock, slab);
	}
	if (!in_range(&memory->direct_map, lock))
		return false;
	frame = (lock - memory->direct_map.start) >> memory->page_shift;
	page = page_of(lock);
	head = head_page(page);
	frame -= (page - head) / page_size;
	slab->start = memory->direct_map.start + (frame << memory->page_shift);
	if (has_get_kmem_cache)
		return true;
	if (!page_is_slab(head))
		return false;
	slab->cache = read_word(cache_pointer(head));
	return slab->cache;
}

/* A cache is described when it is first seen, so those that are made or destroyed later count. */
static __always_inline __u32 cache_id(__u64 address, __u32 size)
{
	__u64 name = read_member(address, struct kmem_cache, name);
	__u64 hash = hash_add(hash_add(HASH_SEED + globals.epoch, address), name + size);
	__u32 id = table_search(TABLE_CACHES, hash, true);
	struct cache *cache = new_item(&caches, id);

	if (cache) {
		bpf_probe_read_kernel_str(cache->name, sizeof(cache->name), (const void *)name);
		cache->object_size = read_member_u32(address, struct kmem_cache, object_size);
		fence();
		cache->size = size;
	}
	return id;
}

__noinline __u64 slab_evidence(__u64 lock)
{
	struct slab_place slab = {};
	__u64 offset, known;
	__u32 size, id;

	if (!find_slab(lock, &slab))
		return 0;
	size = read_member_u32(slab.cache, struct kmem_cache, size);
	if (!size)
		return 0;
	offset =
		(lock - slab.start - read_member_u32(slab.cache, struct kmem_cache, red_left_pad)) %
		size;
	known = lruvec_evidence(lock, offset);
	if (known)
		return known;
	id = cache_id(slab.cache, size);
	if (!id) {
		count_loss(LOST_CACHE);
		return 0;
	}
	return evidence(CLASS_SLAB, id, offset);
}

/* 0 when only the address is known. A frame of its own would be too much stack for Linux 5.10. */
static __always_inline __u64 lock_evidence(__u64 lock)
{
	const struct address_range *pages = &globals.memory.page_array;

	if (in_range(pages, lock))
		return evidence(CLASS_KNOWN, KNOWN_PAGE,
				(lock - pages->start) % bpf_core_type_size(struct page));
	return task_evidence(lock) ?: slab_evidence(lock) ?: node_evidence(lock);
}
