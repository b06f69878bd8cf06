#!/usr/bin/env bats
# modules: meter
# machine: rented
# kernels: (k510) (k61) k612 (k73)
# A virtual machine without paravirtual spinlocks, whose spinlocks on x86-64 fire no tracepoint.

load waits

@test "a guest's spinlock waits are counted exactly, and its mutexes still by tracepoints" {
	hide_debug_files
	load_module meter
	lprobe contention --json -- sh -c 'echo spin 3000 >/proc/meter; echo mutex 200 >/proc/meter' >r.json
	holds '.sources.spinlock == (if env.ON_ARM64 then "tracepoint" else "kprobe" end) and none(.types_not_seen[]; . == "spinlock")' \
		'[.locks[].callers[] | select(.function == "spin_event").waits] | add == 3000' \
		'[.locks[] | select(.type == "mutex").callers[] | select(.function == "mutex_answer").waits] | add == 200'
	[ "$KERNEL" = k510 ] || holds '.source == "tracepoint" and .sources.mutex == "tracepoint"'
}
