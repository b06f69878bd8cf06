#!/bin/bash
# The part of cost.sh that runs in the guest.
set -euo pipefail
shopt -s inherit_errexit

# Prints the nanoseconds of a spinlock wait, a mutex wait and two wake-ups.
run_meter() {
	local job

	for job in spin mutex wake; do
		echo "$job $EVENTS" >/proc/meter
		printf '%s ' "$(</proc/meter)"
	done
	echo
}
export -f run_meter

# under TOOL: leaves the meter's figures in /tmp/times, and prints the mean spinlock wait.
under() {
	local meter=(bash -ec 'run_meter >/tmp/times') by_lock=()

	rm -f /tmp/times
	if [ "$1" = floor ]; then
		"$BUILD/bench/floor" "$BUILD/bench/floor.bpf.o" "${meter[@]}"
		return
	fi
	if [ "$1" = lprobe ]; then
		lprobe contention --json -- "${meter[@]}" |
			jq '[.locks[] | select(.type == "spinlock")] | max_by(.waits) | .wait_ns / .waits | round'
		return
	fi
	[ "$1" = perf ] || by_lock=(-l)
	"$PERF" lock contention -a -b "${by_lock[@]}" -x , -F contended,avg_wait -- "${meter[@]}" 2>&1 |
		awk -F , '/spinlock/ && $1 + 0 > most { most = $1 + 0; mean = $2 + 0 } END { print mean }'
}

insmod "$KMOD/meter/meter.ko"
# Linux 7.3 would set a timer at each context switch, at a cost that varies.
mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
echo NO_HRTICK >/sys/kernel/debug/sched/features
run_meter >/dev/null # the first round after boot is slower
read -r spin mutex wake < <(run_meter)
printf '%-8s %9s %9s %9s %12s\n' '' spinlock mutex wake-ups 'empty wait'
for tool in $TOOLS; do
	reported=$(under "$tool")
	read -ra times </tmp/times
	printf '%-8s %9d %9d %9d %12s\n' "$tool" $((times[0] - spin)) $((times[1] - mutex)) \
		$((times[2] - wake)) "${reported:+$reported ns}"
done
