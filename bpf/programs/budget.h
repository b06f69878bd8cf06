/* What measuring costs, and how much of it stacks may take. Each CPU keeps its own account. */
#pragma once

#include "bpf/programs/tables.h"

/* One run of a program in so many is timed. It is prime, so that no rhythm of events fits it. */
#define TIMED_RUN_PERIOD 127
/* When a piece of work seems to take longer, an interrupt or a hypervisor came between. */
#define WORK_NS_MAX 50000
/* A CPU may spend in advance its budget for this long, so that a burst of waits stays exact. */
#define CREDIT_NS 2000000000LL

static __always_inline __u64 work_ns(__s64 ns)
{
	return ns < 0 ? 0 : ns < WORK_NS_MAX ? ns : WORK_NS_MAX;
}

/* It goes by a clock that stops while a stack is taken, since those are all timed. */
__noinline int time_run(__u32 ending)
{
	struct cpu_state *cpu = this_cpu();
	__u64 now;

	if (!cpu)
		return 0;
	now = bpf_ktime_get_ns() - cpu->stack_ns;
	if (ending && globals.counting)
		cpu->counting_ns += TIMED_RUN_PERIOD * work_ns(now - cpu->timed_run_ns);
	cpu->timed_run_ns = ending ? 0 : now;
	cpu->untimed_runs = 0;
	return 0;
}

static __always_inline struct cpu_state *run_begin(void)
{
	struct cpu_state *cpu = this_cpu();

	if (cpu && unlikely(++cpu->untimed_runs >= TIMED_RUN_PERIOD))
		time_run(false);
	return cpu;
}

static __always_inline void run_end(struct cpu_state *const *cpu)
{
	if (*cpu && unlikely(load((*cpu)->timed_run_ns)))
		time_run(true);
}

/* Opens every program that a workload runs. It declares @name as this_cpu(). */
#define METERED(name)                                                                            \
	struct cpu_state *name __attribute__((cleanup(run_end), unused)) = run_begin() /* NOLINT \
											*/

/* For how long this CPU must take no stack to be within its budget. 0 or less: it is. */
static __always_inline __s64 debt_ns(const struct cpu_state *cpu, __u64 now)
{
	return cpu->paid_up_ns - now;
}

/* Pays for a stack whose taking began at @start_ns. Returns the time now. */
__noinline __u64 budget_spend(__u64 start_ns)
{
	struct cpu_state *cpu = this_cpu();
	__u64 now = bpf_ktime_get_ns(), ns = work_ns(now - start_ns), pause;

	if (!cpu)
		return now;
	cpu->stack_ns += now - start_ns;
	if (!settings.budget_ppm)
		return now;
	/* From half to one and a half times, or the stacks could keep in step with the callers. */
	pause = ns * 1000000 / settings.budget_ppm;
	pause = pause / 2 + (pause * (__u8)bpf_get_prandom_u32() >> 8);
	cpu->paid_up_ns = (debt_ns(cpu, now) > 0 ? cpu->paid_up_ns : now) + pause;
	return now;
}
