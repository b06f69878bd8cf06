/*
 * Which file, socket, process or device a lock guards. A lock's name is found only later, in user
 * space, so here a struct is known by pointers that lead back to it.
 */
#pragma once

#include "bpf/objects.h"
#include "bpf/programs/evidence.h"
#include "bpf/programs/object_types.h"
#include "bpf/programs/pids.h"
#include "locks/parts.h"

#define SCAN_WORDS 16ULL /* at each of two levels, which keeps verifying short */
#define PAGE_MAPPING_FLAGS 3
#define NO_INODE 0xffff

#define guard_start(guard, lock) ((lock) - (__s64)guard_offset(guard))

/* For what may be no pointer at all: reading a device's registers could do harm. */
__noinline __u64 peek(__u64 address)
{
	return in_range(&globals.memory.direct_map, address) ? read_word(address) : 0;
}

#define peek_member(address, type, member) peek((address) + offset_in(type, member))

static __always_inline bool is_inode(__u64 address)
{
	return address && peek_member(address, struct inode, i_data.host) == address;
}

static __always_inline bool is_super(__u64 address)
{
	return address && peek_member(peek_member(address, struct super_block, s_root),
				      struct dentry, d_sb) == address;
}

static __always_inline bool is_dentry(__u64 address)
{
	__u64 super = peek_member(address, struct dentry, d_sb);

	return is_super(super) && peek_member(peek_member(address, struct dentry, d_parent),
					      struct dentry, d_sb) == super;
}

static __always_inline bool is_file(__u64 address)
{
	__u64 inode = peek_member(address, struct file, f_inode);

	return is_inode(inode) && peek_member(peek_member(address, struct file, f_path.dentry),
					      struct dentry, d_inode) == inode;
}

static __always_inline __u64 socket_inode(__u64 socket)
{
	return socket + offset_in(struct socket_alloc, vfs_inode);
}

static __always_inline bool is_sock(__u64 address)
{
	__u64 socket = peek_member(address, struct sock, sk_socket);

	return peek_member(socket, struct socket, sk) == address && is_inode(socket_inode(socket));
}

/* The process whose mm_struct is at @address; 0 if there is none. */
static __always_inline __u64 process_of_mm(__u64 address)
{
	__u64 task = bpf_core_field_exists(struct mm_struct, owner)
			     ? peek_member(address, struct mm_struct, owner)
			     : bpf_get_current_task();

	return peek_member(task, struct task_struct, mm) == address
		       ? read_member(task, struct task_struct, group_leader)
		       : 0;
}

/* jbd2 points to its super_block, and XFS's log to a struct that starts with that pointer. */
__noinline __u64 super_behind(__u64 word)
{
	__u64 super = peek(word);

	if (is_super(super))
		return super;
	super = peek(super);
	return is_super(super) ? super : 0;
}

__noinline __u64 scan_words(__u64 at, __u64 end, __u32 kind)
{
	for (__u64 i = 0; i < SCAN_WORDS && at < end; i++, at += sizeof(__u64))
		if (kind == GUARDS_INODE ? is_inode(at) : !!super_behind(at))
			return at;
	return 0;
}

/* The first place of an inode, or of a journal's way to its super_block; or 0. */
__noinline __u64 scan_object(__u64 start, __u64 end, __u32 kind)
{
	__u64 found = 0;

	for (__u64 i = 0; i < SCAN_WORDS && !found; i++)
		found = scan_words(start + i * SCAN_WORDS * sizeof(__u64), end, kind);
	return found;
}

/* Each file system has the inode somewhere in a struct of its own, and a cache of those. */
static __always_inline __u64 inode_in(struct cache *cache, __u64 start)
{
	__u64 size = bpf_core_type_size(struct inode), inode;

	if (cache->object_size < size)
		return 0;
	if (!cache->inode_place) {
		inode = scan_object(start, start + cache->object_size - size + 1, GUARDS_INODE);
		cache->inode_place = inode ? inode - start + 1 : NO_INODE;
	}
	inode = start + cache->inode_place - 1;
	return cache->inode_place != NO_INODE && is_inode(inode) ? inode : 0;
}

static __always_inline __u64 journal_word_in(struct cache *cache, __u64 start)
{
	__u64 word = start + cache->journal_place;

	if (super_behind(word))
		return word;
	word = scan_object(start, start + cache->object_size, GUARDS_JOURNAL);
	if (word)
		cache->journal_place = word - start;
	return word;
}

#define fits(type, cache) (bpf_core_type_size(type) <= (cache)->object_size)

static __always_inline int guard_in_slab(struct cache *cache, __u64 start, __u64 lock)
{
	__u64 inode = inode_in(cache, start);

	if (inode)
		return guard_at(GUARDS_INODE, inode, lock);
	if (lock == start + offset_in(struct dentry, d_lockref) && fits(struct dentry, cache) &&
	    is_dentry(start))
		return guard_at(GUARDS_DENTRY, start, lock);
	if (fits(struct file, cache) && is_file(start))
		return guard_at(GUARDS_FILE, start, lock);
	if (fits(struct sock, cache) && is_sock(start))
		return guard_at(GUARDS_SOCK, start, lock);
	if (fits(struct super_block, cache) && is_super(start))
		return guard_at(GUARDS_SUPER, start, lock);
	if (fits(struct mm_struct, cache) && process_of_mm(start))
		return guard_at(GUARDS_MM, start, lock);
	return GUARDS_NOTHING;
}

/* The guard of a kernel lock of this type, for which lock_evidence() gave @found. */
__noinline int guard_find(__u64 lock, __u32 type, __u64 found)
{
	__u64 start = wait_object(type & 31, lock), word;
	struct cache *cache;

	if (type == WAIT_FOLIO)
		return guard_at(GUARDS_FOLIO, start, lock);
	if (type == WAIT_BUFFER)
		return guard_at(GUARDS_BUFFER, start, lock);
	if (type == WAIT_SOCKET)
		return guard_at(GUARDS_SOCK, start, lock);
	if (type == WAIT_FILE_LOCK)
		return guard_at(GUARDS_INODE, start, lock);
	start = lock - evidence_offset(found);
	if (evidence_class(found) == CLASS_KNOWN && evidence_origin(found) == KNOWN_MM)
		return guard_at(GUARDS_MM, start, lock);
	cache = evidence_class(found) == CLASS_SLAB ? array_item(&caches, evidence_origin(found))
						    : NULL;
	if (!cache)
		return GUARDS_NOTHING;
	if (type != WAIT_JOURNAL)
		return guard_in_slab(cache, start, lock);
	word = journal_word_in(cache, start);
	return word ? guard_at(GUARDS_JOURNAL, word, lock) : GUARDS_NOTHING;
}

/* The inode, dentry, super_block, block_device, task or sock that it stands for now; or 0. */
__noinline __u64 guard_subject(int guard, __u64 lock)
{
	__u64 start = guard_start(guard, lock), mapping;

	switch (guard_kind(guard)) {
	case GUARDS_FILE:
		return read_member(start, struct file, f_inode);
	case GUARDS_FOLIO:
		mapping = read_member(start, struct page, mapping);
		return mapping & PAGE_MAPPING_FLAGS
			       ? 0
			       : peek_member(mapping, struct address_space, host);
	case GUARDS_JOURNAL:
		return super_behind(start);
	case GUARDS_BUFFER:
		return bpf_core_type_exists(struct buffer_head)
			       ? read_member(start, struct buffer_head, b_bdev)
			       : 0;
	case GUARDS_MM:
		return process_of_mm(start);
	default:
		return start;
	}
}

/* Folios and buffers come by the million, so their instances are their files and devices. */
static __always_inline __u64 instance_address(int guard, __u64 lock)
{
	return guard_kind(guard) == GUARDS_FOLIO || guard_kind(guard) == GUARDS_BUFFER
		       ? guard_subject(guard, lock)
		       : lock;
}

/*
 * A number that differs once the memory around @lock holds another file, socket or process, as it
 * may a microsecond after the last was freed. 0 if it guards nothing now.
 */
__noinline __u64 guard_stamp(int guard, __u64 lock)
{
	__u64 subject = guard_subject(guard, lock), first, second;

	if (!subject)
		return 0;
	switch (guard_kind(guard)) {
	case GUARDS_DENTRY:
		first = read_member(subject, struct dentry, d_parent);
		second = read_member(subject, struct dentry, d_name.hash_len);
		break;
	case GUARDS_SUPER:
	case GUARDS_JOURNAL:
		first = read_member_u32(subject, struct super_block, s_dev) ^
			read_member(subject, struct super_block, s_root) << 8;
		second = guard_kind(guard);
		break;
	case GUARDS_BUFFER:
		first = read_member_u32(subject, struct block_device, bd_dev);
		second = 0;
		break;
	case GUARDS_MM:
		first = read_member(subject, struct task_struct, start_time);
		second = read_member(subject, struct task_struct, comm);
		break;
	case GUARDS_SOCK:
		first = read_member(subject, struct sock_common, skc_addrpair);
		second = peek_member(socket_inode(read_member(subject, struct sock, sk_socket)),
				     struct inode, i_ino) ^
			 (__u64)read_member_u32(subject, struct sock_common, skc_portpair) << 32;
		break;
	default:
		first = read_member(subject, struct inode, i_ino);
		second = read_member_u32(subject, struct inode, i_generation);
	}
	return hash_add(hash_add(HASH_SEED + subject, first), second) | 1;
}
