#!/bin/bash
# Runs in a guest whose clock counts instructions. For each kind of lock, it prints what the futex
# programs take for one wait, with its wake-up.
set -euo pipefail
fixtures=$BUILD/fixtures/user
pantry=$(dirname "$0")/../tests/fixtures/user/pantry.py

# measure LABEL COMMAND...
measure() {
	lprobe contention --user --type futex,pthread-mutex,monitor,gil -o /tmp/recording -- "${@:2}" &>/dev/null
	jq -r --arg name "$1" '([.locks[].waits] | add) as $waits |
		([.bpf.programs[] | select(.name | startswith("lp_futex")).run_time_ns] | add) as $ns |
		"\($name): \($ns / $waits | round) instructions for each of \($waits) waits"' /tmp/recording
}

echo 1 >/proc/sys/kernel/bpf_stats_enabled
measure glibc "$fixtures/relay-glibc" mutex 2000 5000
measure musl "$fixtures/relay-musl" mutex 2000 5000
measure "own making" "$fixtures/relay-glibc" own 2000 5000
measure "Python Lock" python3 "$pantry" lock 1000 0.005
measure "Python GIL" python3 "$pantry" gil 200 0
for mode in monitor reentrant; do
	measure "Java $mode" java -Xint -XX:+UseSerialGC -cp "$fixtures" Depot 1500 5 $mode
done
