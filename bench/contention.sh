#!/bin/bash
# bench/contention.sh [KERNEL]...
# What `lprobe contention` costs beside `perf lock contention -b`, in one boot of each guest (k73).
# ROUNDS (5), SECONDS_EACH (2), WORKLOADS, TIMED_WORKLOADS (those under which the programs are
# timed) and CPUS change the run; PERF names a perf built with BPF.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
perf=$("$here/../scripts/find-perf")
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
# An emulated CPU that has no core of its own stops while it holds a lock, which swamps the figures.
cpus=$(($(nproc) < 4 ? $(nproc) : 4))

for kernel in "${@:-k73}"; do
	printf -v settings '%s=%q ' PERF "$perf" ROUNDS "${ROUNDS:-5}" SECONDS_EACH "${SECONDS_EACH:-2}" \
		WORKLOADS "${WORKLOADS-mmap fork signal dir pipe futex epoll socket clash}" \
		TIMED_WORKLOADS "${TIMED_WORKLOADS-mmap dir epoll}"
	"$here/../tests/vm/guest" "$kernel" -c "${CPUS:-$cpus}" -t 7200 -s "$(dirname "$perf")" -o "$out" -- \
		"$settings $here/contention-guest.sh >\$OUT/samples"
	echo "$kernel: the median, and the least and greatest ratio of a round"
	awk -f "$here/contention-table.awk" "$out/samples"
done
