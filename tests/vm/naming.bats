#!/usr/bin/env bats
# Locks get the names that the source gives them, and never another.
# modules: naming

load naming

KEY=$PROJECT/tests/kmod/naming/naming.key

teardown() {
	[ ! -c /proc/kcore ] || umount /proc/kcore
	[ ! -d /sys/module/naming ] || rmmod naming
}

# Sets names[FUNCTION] and rungs[FUNCTION] for the lock that each of the module's visitors waited on.
measure_module() {
	local function name rung

	lprobe contention --json "$@" -- bash -c 'echo 1 >/sys/module/naming/parameters/contend' >report.json
	declare -gA names=() rungs=()
	while read -r function name rung; do
		[[ ${names[$function]:-$name} == "$name" ]] || fail "$function: ${names[$function]} and $name"
		names[$function]=$name rungs[$function]=$rung
	done < <(jq -r '.locks[] | select(.type != "spinlock") | . as $lock | .callers[] |
		select(.function // "" | startswith("visit_")) | "\(.function) \($lock.name) \($lock.named_by)"' report.json)
	declare -p names rungs
}

is_unnamed() {
	[[ ${rungs[$1]} == hint || ${rungs[$1]} == address ]]
}

# assert_no_wrong_name any|none: how many may be unnamed. A name is the source's, or one of the key's weaker ones.
assert_no_wrong_name() {
	local function name weaker

	while read -r function name _ weaker; do
		[ "$function" != '#' ] || continue
		[ -n "${names[$function]}" ] || fail "no wait was seen in $function"
		if is_unnamed "$function"; then
			[[ $name == '?' || $1 == any ]] || fail "$function: ${names[$function]}, not $name"
		else
			assert_contains " $name $weaker " " ${names[$function]} "
		fi
	done <"$KEY"
}

# kernels: k510 k61 krt karm (k73 kclang)
@test "with DWARF, each of a module's locks has its name in the source" {
	load_module naming
	measure_module --symfs "$KMOD/naming"
	assert_no_wrong_name none
	while read -r function name rung _; do
		[[ $function == '#' || $name == '?' ]] && continue
		assert_equal "${names[$function]}" "$name"
		assert_equal "$function ${rungs[$function]}" "$function $rung"
	done <"$KEY"
}

# kernels: k73
@test "with BTF and the code in memory alone, every lock is still named, and none wrongly" {
	hide_debug_files
	load_module naming
	measure_module
	assert_no_wrong_name none
}

# kernels: k612
@test "a module without types gets symbols and hints, not the names of the kernel's structs" {
	hide_debug_files
	objcopy -R .BTF "$KMOD/naming/naming.ko" bare.ko
	insmod bare.ko
	measure_module
	# With no type at all, only the member's name is missing: the index and the offset are right.
	assert_equal "${names[visit_bank]}" 'bank[2]+0x18'
	names[visit_bank]=bank+0x88
	assert_no_wrong_name any
	assert_equal "${names[visit_element]}" 'lock_table[5]'
	assert_matches "${names[visit_disk_state]}" '^kmalloc-.*192\+0x0$'
	assert_equal "${names[visit_session]}" session_cache+0x28
}

# kernels: k61
@test "when no code can be read, a cache of its own still names its lock, and no name is wrong" {
	hide_debug_files
	load_module naming
	mount --bind /dev/null /proc/kcore
	measure_module
	assert_no_wrong_name any
	assert_equal "${names[visit_session]}" session.lock
	is_unnamed visit_ticket
}

# kernels: k612 (krt)
@test "the kernel's own locks are named without debug files" {
	hide_debug_files
	assert_workloads_named dir pipe epoll
}
