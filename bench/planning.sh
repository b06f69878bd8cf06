#!/bin/bash
# planning.sh: how long lprobe and perf take from a SPEC to a plan, on Debian's 6.12 files, and how
# much memory they use. Neither changes anything. RUNS sets the number of runs (10).
set -euo pipefail
project=$(realpath "$(dirname "$0")/..")
# shellcheck source=tests/vm/cache.sh
. "$project/tests/vm/cache.sh"

lprobe=${BUILD:-$project/build}/lprobe
perf=$("$project/scripts/find-perf")
"$project/tests/vm/fetch" k612
vmlinux=$(echo "$LAB"/k612/usr/lib/debug/boot/vmlinux-*)
xfs=$(echo "$LAB"/k612/usr/lib/debug/lib/modules/*/kernel/fs/xfs/xfs.ko)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
export HOME=$work # perf keeps a cache there

peak_kib() {
	/usr/bin/time -o "$work/peak" -f %M "$@" >/dev/null 2>&1
	cat "$work/peak"
}

# compare TITLE -k|-m FILE SPEC
compare() {
	hyperfine -N --warmup 1 --runs "${RUNS:-10}" --export-json "$work/times.json" \
		"$lprobe add -n $2 $3 '$4'" "$perf probe $2 $3 -D '$4'" >/dev/null 2>&1
	jq -r --arg title "$1" --argjson ours "$(peak_kib "$lprobe" add -n "${@:2}")" \
		--argjson theirs "$(peak_kib "$perf" probe "$2" "$3" -D "$4")" '
		def tenths: . * 10 | round / 10;
		.results as [$l, $p] | "| \($title) | \($l.median * 1000 | round) ms, \($ours / 1024 | round) MB " +
		"| \($p.median * 1000 | round) ms, \($theirs / 1024 | round) MB " +
		"| \($p.median / $l.median | tenths) (\($p.min / $l.max | tenths) to \($p.max / $l.min | tenths)) |"' "$work/times.json"
}

line=$("$lprobe" lines --json -k "$vmlinux" vfs_read 2>/dev/null | jq '[.lines[] | select(.probeable)][4].line')
echo '| Plan | lprobe | perf | Times faster (spread) |'
echo '|---|---|---|---|'
compare 'A function' -k "$vmlinux" vfs_read
compare 'With arguments' -k "$vmlinux" 'vfs_read count file->f_mode'
compare 'An inlined function' -k "$vmlinux" tcp_ack_probe
compare 'A glob' -k "$vmlinux" 'tcp_send_*'
compare 'FILE:LINE' -k "$vmlinux" "fs/read_write.c:$line"
compare 'A function in xfs.ko' -m "$xfs" xfs_ilock
