/* What a task is doing, as the scheduler has it. */
#pragma once

#include "bpf/programs/context.h"
#include "bpf/programs/futex_threads.h"
#include "bpf/programs/task_memory.h"
#include "bpf/samples.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rq___sched {
	__u64 clock;
	void *curr;
};

struct task_group___sched {
	struct cgroup_subsys_state___sched {
		void *cgroup;
	} css;
};

struct cfs_rq___sched {
	void *rq, *tg;
	int throttled, throttle_count;
};

struct sched_entity___sched {
	unsigned int on_rq, sched_delayed;
	void *parent, *cfs_rq;
};

struct task_struct___sched {
	struct thread_info___sched {
		__u32 cpu;
	} thread_info;
	unsigned int cpu; /* until Linux 5.16 */
	int on_cpu, on_rq;
	struct sched_entity___sched se;
	struct sched_info___sched {
		__u64 last_arrival, last_queued;
	} sched_info;
	unsigned int in_iowait, frozen;
	bool throttled;
};

#pragma clang attribute pop

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_NOLOAD 0x400
#define TASK_RTLOCK_WAIT 0x1000
#define TASK_FROZEN 0x8000
/* A wake-up gets a task its CPU sooner than this, unless others have that CPU. */
#define LONG_QUEUED_NS 1000000

/* For a member whose size differs by kernel, or that is a bit field. */
#define read_field(address, type, member)                                                       \
	(read_word((address) + offset_in(type, member))                                         \
		 << __builtin_preserve_field_info(((type *)0)->member, BPF_FIELD_LSHIFT_U64) >> \
	 __builtin_preserve_field_info(((type *)0)->member, BPF_FIELD_RSHIFT_U64))
#define sched_has(member) bpf_core_field_exists(struct task_struct___sched, member)
#define sched_field(task, member) read_field(task, struct task_struct___sched, member)

static __always_inline __u32 task_state_bits(__u64 task)
{
	if (bpf_core_field_exists(struct task_struct, __state))
		return read_member_u32(task, struct task_struct, __state);
	return read_member(task, struct task_struct___before_5_14, state);
}

/* What /proc shows as D. */
static __always_inline bool state_bits_block(__u32 bits)
{
	return bits & (TASK_UNINTERRUPTIBLE | TASK_RTLOCK_WAIT) && !(bits & TASK_NOLOAD);
}

static __always_inline __u64 task_switches(__u64 task)
{
	return read_member(task, struct task_struct, nvcsw) +
	       read_member(task, struct task_struct, nivcsw);
}

static __always_inline bool task_is_on_cpu(__u64 task)
{
	return sched_has(on_cpu) ? sched_field(task, on_cpu) : task == bpf_get_current_task();
}

static __always_inline __u32 task_cpu(__u64 task)
{
	if (sched_has(thread_info.cpu))
		return sched_field(task, thread_info.cpu);
	return sched_has(cpu) ? sched_field(task, cpu) : 0;
}

/* Since Linux 6.12, a task that has had more than its share stays queued as it sleeps. */
static __always_inline bool task_is_queued(__u64 task)
{
	return sched_field(task, on_rq) &&
	       !(sched_has(se.sched_delayed) && sched_field(task, se.sched_delayed));
}

/* Whether the system call that it last entered the kernel by is futex(), and only samples see it.
 */
static __always_inline bool task_calls_futex(__u64 task)
{
	__u64 registers = task_user_registers(task);

	return registers && read_u32(registers + SYSCALL_NUMBER_OFFSET) == SYSCALL_FUTEX &&
	       !futex_sleep_is_seen(task);
}

/* The cgroup whose cpu.max keeps a queued task off the CPUs, or 0. */
__noinline __u64 throttling_cgroup(__u64 task)
{
	__u64 entity = task + offset_in(struct task_struct___sched, se);

	if (!bpf_core_field_exists(struct cfs_rq___sched, throttle_count))
		return 0;
	/* Newer kernels let a task of a throttled group run until it leaves the kernel. */
	if (!(sched_has(throttled) ? sched_field(task, throttled) : sched_field(task, se.on_rq)))
		return 0;
	for (int i = 0; i < CGROUP_DEPTH && entity; i++) {
		__u64 queue = read_member(entity, struct sched_entity___sched, cfs_rq);

		if (read_field(queue, struct cfs_rq___sched, throttled))
			return read_member(read_member(queue, struct cfs_rq___sched, tg),
					   struct task_group___sched, css.cgroup);
		entity = read_member(entity, struct sched_entity___sched, parent);
	}
	return 0;
}

/* Its struct rq, or 0. */
static __always_inline __u64 task_run_queue(__u64 task)
{
	return sched_has(se.cfs_rq)
		       ? read_member(sched_field(task, se.cfs_rq), struct cfs_rq___sched, rq)
		       : 0;
}

/* Why a task that could run does not. */
enum delay {
	DELAY_BY_RIVAL,
	DELAY_BY_LPROBE,       /* which took its CPU */
	DELAY_AWAITING_LPROBE, /* it woke while lprobe had its CPU */
	DELAY_WAKING,	       /* its CPU is idle */
};

/* The scheduler stamps a task that it puts back, and the one it picks, with one reading of its
 * clock. */
__noinline __u32 task_delay(__u64 task)
{
	__u64 rival = task_cpu(task) == bpf_get_smp_processor_id()
			      ? bpf_get_current_task()
			      : read_member(task_run_queue(task), struct rq___sched, curr);
	__u32 process = read_member_u32(rival, struct task_struct, tgid);
	__s64 later = 0;

	if (rival && !process)
		return DELAY_WAKING;
	if (sched_has(sched_info.last_queued))
		later = sched_field(task, sched_info.last_queued) -
			sched_field(rival, sched_info.last_arrival);
	if (process != globals.self.global_pid || later < 0)
		return DELAY_BY_RIVAL;
	return later ? DELAY_AWAITING_LPROBE : DELAY_BY_LPROBE;
}

static __always_inline bool task_is_long_queued(__u64 task)
{
	__u64 since =
		sched_has(sched_info.last_queued) ? sched_field(task, sched_info.last_queued) : 0;

	return since && (__s64)(read_member(task_run_queue(task), struct rq___sched, clock) -
				since) > LONG_QUEUED_NS;
}

/* An enum task_state. A task that is off its CPU for any enum delay, or throttled, comes as
 * STATE_PREEMPTED. */
__noinline __u32 task_state(__u64 task)
{
	__u32 bits = task_state_bits(task);

	if (task_is_on_cpu(task))
		return STATE_RUNNING;
	/* A task may be preempted after it has said that it will sleep. */
	if (!bits || task_is_queued(task))
		return STATE_PREEMPTED;
	if (bits & (TASK_STOPPED_OR_TRACED | TASK_FROZEN) || sched_field(task, frozen))
		return STATE_STOPPED;
	if (sched_field(task, in_iowait) && !(bits & TASK_NOLOAD))
		return STATE_IO;
	if (state_bits_block(bits))
		return STATE_UNINTERRUPTIBLE;
	return task_calls_futex(task) ? STATE_FUTEX : STATE_IDLE;
}
