#!/usr/bin/env bats
# Values that must be refused, each for its true reason. tests/vm/values.bats reads the others.

load common
load ../values

@test "a value that a probe cannot read for certain is refused with the reason" {
	local builds program point argument words refused=0

	builds=$(builds_of '*')
	for program in $builds; do
		"$program" >said
		while IFS=$'\t' read -r point argument words; do
			[[ $words = '!'* ]] || continue
			echo "${program##*/} $point $argument"
			run -1 lprobe add -n -x "$(file_of "$program" "$point")" "$point value=$argument"
			assert_contains "${output#*"value=$argument"}" "${words#!}"
			refused=$((refused + 1))
		done <said
	done
	((refused > 30))
}

@test "in a kernel function whose variables gcc did not track, a parameter is read where it is" {
	local vmlinux start moved

	vmlinux=$(echo "$(kernel_tree k612)"/usr/lib/debug/boot/vmlinux-*)
	start=0x$(awk '$3 == "ip_rt_update_pmtu" { print $1 }' "${vmlinux/vmlinux-/System.map-}")
	moved=0x$(objdump -d --no-show-raw-insn --start-address="$start" \
		--stop-address="$(printf %#x $((start + 64)))" "$vmlinux" |
		sed -n '/mov *%ecx,%r14d/{n;s/:.*//p;q}')
	lprobe add -n --json -k "$vmlinux" 'early=ip_rt_update_pmtu mtu' \
		"late=ip_rt_update_pmtu+$((moved - start)) mtu" >plan.json
	assert_json plan.json '[.probes[].definition | sub(".*="; "")] == ["%cx:u32", "%r14:u32"]'
}

@test "data that the kernel frees after boot is refused" {
	run -1 lprobe add -n -k "$(kernel_tree k612)"/usr/lib/debug/boot/vmlinux-* 'do_one_initcall boot_command_line'
	assert_contains "$output" "which the kernel frees"
}
