/* The least that timing a wait can cost: programs that only read the clock. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char program_license[] SEC("license") = "Dual MIT/GPL";

SEC("raw_tp/contention_begin")
int floor_begin(void *ctx __attribute__((unused)))
{
	return !bpf_ktime_get_ns();
}

SEC("raw_tp/contention_end")
int floor_end(void *ctx __attribute__((unused)))
{
	return !bpf_ktime_get_ns();
}

SEC("raw_tp/sched_waking")
int floor_wake(void *ctx __attribute__((unused)))
{
	return 0;
}
