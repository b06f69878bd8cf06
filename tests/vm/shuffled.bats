#!/usr/bin/env bats
# A kernel that booted its functions in another order than its debug file has them.
# shellcheck disable=SC2016 # $retval is lprobe's, not the shell's
# kernels: kshuf

load probing

teardown() {
	clear_probes
}

address_in() {
	nm "$1" | awk -v name="$2" '$3 == name { print $1 }'
}

@test "line probes are where the booted kernel has those lines" {
	booted=$(address_in /boot/booted-vmlinux vfs_read) linked=$(address_in /usr/lib/debug/boot/vmlinux-* vfs_read)
	[[ -n $booted && -n $linked && $booted != "$linked" ]]
	slide=$((16#$(awk '$3 == "_stext" { print $1 }' /proc/kallsyms) - 16#$(address_in /boot/booted-vmlinux _stext)))
	mapfile -t specs < <(lprobe lines --json vfs_read | jq -r '.lines[] | select(.probeable and .relative > 1) | "vfs_read:\(.relative)"')
	lprobe add --json "${specs[@]}" >plan.json
	llvm-dwarfdump-19 --debug-line="$(llvm-dwarfdump-19 --name fs/read_write.c /boot/booted-vmlinux |
		sed -nE 's/.*stmt_list.*\((.*)\)/\1/p')" /boot/booted-vmlinux >rows
	checked=0
	while read -r address line; do
		grep -q "^${address#0x} " /sys/kernel/debug/kprobes/list
		grep -qE "^$(printf 0x%x $((address - slide))) +$line .*is_stmt" rows || fail "line $line is not at $address"
		checked=$((checked + 1))
	done < <(jq -r '.probes[] | "\(.address) \(.line)"' plan.json)
	((checked > 8))
}

@test "arguments at an entry, a line and a return are what was passed" {
	line=$(lprobe lines --json vfs_read | jq '[.lines[] | select(.probeable)][3].relative')
	lprobe trace --json --filter 'comm == "dd" && count == 4321' 'vfs_read count name=file->f_path.dentry->d_name.name:string' \
		"line=vfs_read:$line count" 'vfs_read%return count=$retval' -- \
		dd if=/dev/zero of=/dev/null bs=4321 count=1 status=none >hits.json
	assert_json hits.json -s 'sort_by(.event) | map(.event[7:]) == ["line", "vfs_read", "vfs_read__return"] and .[1].args.name == "zero"'
}
