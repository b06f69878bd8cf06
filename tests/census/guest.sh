#!/bin/bash
# guest.sh list|place: the census's part in the guest. It only acts, and leaves what it saw in $OUT.
set -u
tracefs=/sys/kernel/tracing
kprobes=/sys/kernel/debug/kprobes
modules=(xfs btrfs nf_conntrack nf_tables nf_nat nft_ct nft_nat bridge veth tun dm_mod dm_crypt loop sunrpc
	nfs nfsv4 vxlan bonding ip_vs sctp squashfs sch_htb 8021q x_tables)

load_modules() {
	local module

	for module in "${modules[@]}"; do
		modprobe -q "$module"
	done
}

clear_probes() {
	: >"$tracefs/kprobe_events"
	rm -rf /run/lprobe
}

# A refusal fails a whole file of SPECs, so after one each goes alone.
plan_each() {
	local spec

	lprobe add -n --json --from "$1" 2>/dev/null && return
	while read -r spec; do
		lprobe add -n --json "$spec" 2>/dev/null
	done <"$1"
}

# Reads "SYMBOL OFFSET" lines, and prints each such address at which the kernel takes no probe.
try_by_hand() {
	local start offset address

	awk 'NR == FNR { offsets[$1] = offsets[$1] " " $2; next }
		$3 in offsets { for (i = split(offsets[$3], each); i; i--) print $1, each[i] }' - "$OUT/kallsyms" |
		sort -u | while read -r start offset; do
		printf -v address %x $((16#$start + offset))
		echo "p:hand/at_$address 0x$address" 2>/dev/null >>"$tracefs/kprobe_events" || echo "$address"
	done
}

place() {
	local mode=$1

	# Functions that share one body are refused by name. That body is planned as NAME+0.
	lprobe funcs --all | sed -n 's/.* \([^ ]*\) was folded with .*/\1/p' | sort -u >"$OUT/$mode.folded"
	awk 'FILENAME == ARGV[1] { folded[$0]; next } { base = $0; sub(/\..*/, "", base) }
		{ print $0 (base in folded ? "+0" : "") }' "$OUT/$mode.folded" "$OUT/all.specs" >/tmp/all.specs
	lprobe add -n --max-probes 1000000 --from /tmp/all.specs >"$OUT/$mode-all.plan" 2>"$OUT/$mode-all.log"
	grep -vxFf "$OUT/$mode.folded" "$OUT/sample.specs" >"$OUT/$mode-sample.specs"
	until lprobe add --json --from "$OUT/$mode-sample.specs" >"$OUT/$mode-sample.json" 2>"$OUT/$mode-sample.log"; do
		# A function whose only instruction to probe is refused, by hand too, leaves the sample.
		[[ $(<"$OUT/$mode-sample.log") =~ probe\ ([^ ]+)\ at\ ([^ ]+):\ the\ kernel\ refused ]] || break
		! echo "p:hand/p ${BASH_REMATCH[2]}" 2>/dev/null >>"$tracefs/kprobe_events" || break
		sed -i "/^${BASH_REMATCH[1]}\$/d" "$OUT/$mode-sample.specs"
	done
	cat "$kprobes/list" >"$OUT/$mode-sample.list"
	clear_probes
	jq -r '.skipped[] | select(.reason | test("kernel (refused|patches)")) | "\(.symbol) \(.offset)"' \
		"$OUT/$mode-sample.json" | try_by_hand >"$OUT/$mode-sample.refused"
	clear_probes
}

place_as_perf() {
	local definition

	while read -r definition; do
		echo "$definition" 2>/dev/null >>"$tracefs/kprobe_events"
	done <"$OUT/perf.definitions"
	cat "$kprobes/list" >"$OUT/perf.list"
	clear_probes
}

load_modules
cat /proc/kallsyms >"$OUT/kallsyms"
cat "$kprobes/blacklist" >"$OUT/blacklist"
[ ! -e "$tracefs/available_filter_functions" ] || cat "$tracefs/available_filter_functions" >"$OUT/traceable"
[ "$1" = place ] || exit 0
place debug
plan_each "$OUT/file.specs" >"$OUT/debug-file.json"
place_as_perf
mount -t tmpfs none /usr/lib/debug
mount -t tmpfs none /boot
place bare
