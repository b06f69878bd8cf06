/* From a declared wait to the probes that see it. Making a plan reads, and changes nothing. */
#pragma once

#include "bpf/declared.h"
#include "locks/runtimes.h"
#include "probe/target.h"
#include "probe/wait_spec.h"
#include "symbols/kernel/kernel.h"
#include "util/map.h"

struct declared_wait {
	struct wait_spec spec;
	const struct runtime_wait *row; /* NULL for one of --wait */
	uint32_t id;
	bool wants_holders;
};

struct wait_probe {
	struct probe probe;
	struct user_file *file; /* the target's; NULL in the kernel */
	uint64_t semaphore;	/* its file offset, or 0 */
	struct declared_site site;
};

struct wait_plan {
	ARRAY_OF(struct wait_probe);
	struct strings warnings;
};

/* @kernel is for a target in it. After a failure, the plan has no probe of this wait. */
struct error *wait_plan_add(struct wait_plan *plan, struct target *target, struct kernel *kernel,
			    const struct declared_wait *wait);
void wait_plan_free(struct wait_plan *plan);
#define _wait_plan_ _cleanup_(wait_plan_free)

/* Names its arguments as the planner needs them. */
void declared_wait_prepare(struct declared_wait *wait);
