/*
 * The few kernel types that the programs read. libbpf finds each member in the running kernel's
 * BTF; a ___suffix marks another shape of the same type.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/shared.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* Only their sizes matter. */
struct sighand_struct {
};
struct signal_struct {
};
struct files_struct {
};
struct fs_struct {
};
struct pglist_data {
};
struct raw_spinlock {
};
struct percpu_rw_semaphore {
};
struct semaphore {
};

struct mm_struct {
	struct task_struct *owner; /* with CONFIG_MEMCG */
};

struct kernfs_node {
	const char *name;
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup_subsys_state *parent;
	unsigned int flags;
	__u64 serial_nr;
};

struct cgroup_root {
	int hierarchy_id;
};

/* Its `self`, a cgroup_subsys_state, is its first member. */
struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct cgroup_namespace {
	struct css_set *root_cset;
};

struct nsproxy {
	struct mnt_namespace *mnt_ns;
	struct cgroup_namespace *cgroup_ns;
};

struct upid {
	int nr;
	void *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct rt_mutex_waiter {
	void *lock;
};

struct task_struct {
	unsigned int __state; /* NOLINT(*-reserved-identifier,cert-dcl*): the kernel's name */
	int pid, tgid;
	void *stack;
	char comm[COMM_SIZE];
	unsigned long nvcsw, nivcsw;
	__u64 start_time, self_exec_id;
	struct task_struct *group_leader, *real_parent;
	struct pid *thread_pid;
	struct mm_struct *mm;
	struct sighand_struct *sighand;
	struct signal_struct *signal;
	struct files_struct *files;
	struct fs_struct *fs;
	struct css_set *cgroups;
	struct nsproxy *nsproxy;
	int softirq_disable_cnt;
	struct rt_mutex_waiter *pi_blocked_on;
	unsigned long blocker;
};

struct task_struct___before_5_14 {
	long state;
};

typedef struct {
	long counter;
} atomic64_t;

struct mutex {
	atomic64_t owner;
};

struct rw_semaphore {
	atomic64_t owner;
};

struct rt_mutex_base {
	struct task_struct *owner;
};

struct rt_mutex___before_5_15 {
	struct task_struct *owner;
};

/* A reader-writer lock on PREEMPT_RT. */
struct rwbase_rt {
	struct rt_mutex_base rtmutex;
};

struct kmem_cache_order_objects {
	unsigned int x;
};

struct kmem_cache {
	unsigned int size, object_size, red_left_pad;
	struct kmem_cache_order_objects oo, min;
	const char *name;
};

struct page {
	unsigned long compound_head;
	unsigned long compound_info; /* its newer name */
	unsigned int page_type;
	struct address_space *mapping;
	struct kmem_cache *slab_cache; /* until struct slab came, in Linux 5.17 */
};

struct slab {
	struct kmem_cache *slab_cache;
};

struct spinlock {
};

struct lruvec {
	struct spinlock lru_lock;
	struct pglist_data *pgdat;
};

struct mem_cgroup_per_node {
	struct lruvec lruvec;
};

struct module {
	char name[MODULE_NAME_SIZE];
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop

/* A slab is marked by a page flag, then by a cleared bit of the page type, then by its top byte. */
enum pageflags {
	PG_slab
};
enum pagetype___bits {
	PG_slab___bits
};
enum pagetype {
	PGTY_slab
};

#ifndef likely
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

#define offset_in(type, member) bpf_core_field_offset(type, member)

/*
 * Linux 6.2 lets a program take any address for that of a kernel struct, and load from it. That is
 * as safe as the helper, at a tenth of the cost. User space gives the id of a struct that starts
 * with a word, or 0.
 */
extern void *bpf_rdonly_cast(const void *address, __u32 type) __ksym __weak;
const volatile __u64 word_type;

static __always_inline __u64 read_word_as(__u64 address, __u64 type)
{
	__u64 word;

	if (likely(type))
		return *(volatile __u64 *)bpf_rdonly_cast((const void *)address, type);
	bpf_probe_read_kernel(&word, sizeof(word), (const void *)address);
	return word;
}

/* A word of kernel memory, or 0. */
static __always_inline __u64 read_word(__u64 address)
{
	return read_word_as(address, word_type);
}

static __always_inline __u32 read_u32(__u64 address)
{
	__u64 type = word_type;
	__u32 word;

	if (likely(type))
		return *(volatile __u32 *)bpf_rdonly_cast((const void *)address, type);
	bpf_probe_read_kernel(&word, sizeof(word), (const void *)address);
	return word;
}

#define read_member(address, type, member) read_word((address) + offset_in(type, member))
#define read_member_u32(address, type, member) read_u32((address) + offset_in(type, member))
