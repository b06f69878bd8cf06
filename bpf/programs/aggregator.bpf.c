/*
 * The one BPF object. mk/bpf.mk compiles every bpf/programs/NAME.bpf.c into it; this file has the
 * programs that keep house for them all.
 */
#include "bpf/programs/waits.h"

/* The helpers that read kernel memory and take stacks are only for GPL-compatible programs. */
char program_license[] SEC("license") = "Dual MIT/GPL";

__u8 kernel_bytes[READ_KERNEL_SIZE];

/* Run by lprobe itself: reads kernel memory, also where /proc/kcore is missing or locked down. */
SEC("raw_tp")
int lp_read_kernel(const __u64 *args)
{
	__u64 size = args[1];

	return size > READ_KERNEL_SIZE ||
	       bpf_probe_read_kernel(kernel_bytes, size, (const void *)args[0]);
}

/* Run by lprobe itself, before anything is attached. */
SEC("raw_tp")
int lp_find_self(void *ctx __attribute__((unused)))
{
	__u64 task = bpf_get_current_task(),
	      pid = read_member(task, struct task_struct, thread_pid);
	__u32 level = read_member_u32(pid, struct pid, level);

	globals.self = (struct self){
		.pid_namespace = read_member(upid_at(pid, level), struct upid, ns),
		.mount_namespace = mount_namespace_of(task),
		.exec_id = read_member(task, struct task_struct, self_exec_id),
		.loaded_ns = bpf_ktime_get_ns(),
		.pid_level = level,
		.global_pid = bpf_get_current_pid_tgid() >> 32,
	};
	return 0;
}

/* No wait can follow this, and the address cannot yet be another task's. */
SEC("raw_tp/sched_process_free")
int lp_task_free(const __u64 *args)
{
	context_drop(args[0]);
	return 0;
}

static __always_inline int start_epoch(__u64 module)
{
	__u32 epoch;
	struct module_event *event;

	atomic_add(&globals.epoch, 1);
	epoch = load(globals.epoch);
	event = &globals.modules[epoch % MODULE_LOG_SIZE];
	bpf_probe_read_kernel_str(event->name, sizeof(event->name),
				  (const void *)(module + offset_in(struct module, name)));
	fence();
	event->epoch = epoch;
	return 0;
}

SEC("raw_tp/module_load")
int lp_module_load(const __u64 *args)
{
	return start_epoch(args[0]);
}

SEC("raw_tp/module_free")
int lp_module_free(const __u64 *args)
{
	return start_epoch(args[0]);
}
