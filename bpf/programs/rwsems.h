/* What an rwsem says of its readers. */
#pragma once

#include "bpf/programs/holders.h"

#define RWSEM_WRITER_LOCKED 1
#define RWSEM_READERS_SHIFT 8
/* On PREEMPT_RT: the top bit is set unless a writer has come, and the next once it is alone. */
#define RWBASE_READER_BIAS (1U << 31)
#define RWBASE_WRITER_BIAS (1U << 30)

struct mm_struct___locked {
	struct rw_semaphore mmap_lock;
} __attribute__((preserve_access_index));

/* The count is the first member of both kinds. */
static __always_inline __u32 rwsem_readers(__u64 lock)
{
	if (bpf_core_type_exists(struct rwbase_rt))
		return read_u32(lock) & (RWBASE_WRITER_BIAS - 1);
	return read_word(lock) >> RWSEM_READERS_SHIFT;
}

static __always_inline bool rwsem_is_taken(__u64 lock)
{
	if (bpf_core_type_exists(struct rwbase_rt))
		return read_u32(lock) != RWBASE_READER_BIAS;
	return read_word(lock) & RWSEM_WRITER_LOCKED || rwsem_readers(lock);
}

/* The task_struct that last came to read, or 0. It may have left since, and even be gone. */
static __always_inline __u64 rwsem_last_reader(__u64 lock)
{
	__u64 owner = bpf_core_field_exists(struct rw_semaphore, owner)
			      ? read_member(lock, struct rw_semaphore, owner)
			      : 0;

	return owner & RWSEM_READER_OWNED ? owner & ~(__u64)OWNER_FLAGS : 0;
}
