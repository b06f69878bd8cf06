#!/usr/bin/env bats
# Twins, clones, inlined copies, lines and arguments, on a module whose calls are known.
# shellcheck disable=SC2016 # $params and the like are lprobe's, not the shell's
# kernels: k510 k61 k612 k73
# modules: shapes shapes_clang shapes_rebuilt patch

load probing

setup() {
	module=$KMOD/shapes/shapes.ko
}

teardown() {
	clear_probes
	[ ! -d /sys/module/shapes ] || rmmod shapes
}

check_copies() {
	local calls=(both=8 a=3 b=5 back=8 everywhere=4 cloned=5 split=9 unlikely_one=2 loop=7 after=1) counted=()

	insmod "$module"
	lprobe add --json -m "$module" both=twin a=twin@a.c b=twin@b.c everywhere cloned split \
		unlikely_one "loop=copies.c:$(marked_line copies.c 'in the loop')" \
		"after=copies.c:$(marked_line copies.c 'after the loop')" 'back=twin%return' >plan.json
	counting shapes_round
	for event in "${calls[@]%=*}"; do
		counted+=("$event=$(($(kprobe_hits "$event") + $(kprobe_hits "${event}_1")))")
	done
	assert_equal "${counted[*]}" "${calls[*]}" || jq -c '.probes[].definition, .skipped[]' plan.json >&2
	[ "${counted[*]}" = "${calls[*]}" ]
}

# check_values [STEPS]: those of everywhere() that the debug data has.
check_values() {
	local members=(members 'outer->name' 'outer->low' 'outer->middle' 'outer->negative'
		'outer->inner[1].numbers[2]' 'all=outer->inner[0].numbers' 'outer->next->label:string'
		'outer->grid[1][2]' pair.first pair.second text:ustring 'byte=text[1]:u8@user'
		'global=shapes_outer.inner[1].label:string')

	clear_probes
	lprobe trace --json -m "$module" 'scalars $params' 'sum=scalars%return $retval' "${members[*]}" \
		'next=members%return $retval->numbers[3]' 'everywhere step' \
		"late=values.c:$(marked_line values.c 'after the first call') doubled squared" \
		-- bash -c 'printf "hello\0" >/proc/shapes' >hits.json
	assert_json hits.json -s --argjson steps "${1:-[1, 2, 3, 4]}" '(group_by(.event) | map({ key: .[0].event[7:], value: map(.args) }) | from_entries) as $hits |
		$hits.scalars == [{ tiny: -5, small: 65000, negative: -123456, wide: 1250999896491, flag: 1,
			sixth: 4000000000, seventh: -7, eighth: 8 }] and
		$hits.sum == [{ retval: (-5 + 65000 - 123456 + 1250999896491 + 1 + 4000000000 - 7 + 8) }] and
		$hits.members == [{ name: "outer", low: 5, middle: 99, negative: -7, numbers: -22,
			all: [10, 11, 12, 13], label: "far away", grid: 6, first: 31, second: -32,
			text: "hello", byte: 101, global: "second" }] and
		$hits.next == [{ numbers: 4 }] and $hits.late == [{ doubled: 42, squared: 1764 }] and
		[.[].args.step | values] == $steps and all(.comm == "bash")'
	assert_equal "$(<"$TRACEFS/kprobe_events")" ""
}

# kernels: k510 k61 k612 k73 karm
@test "from gcc, one call is one hit in every copy, and arguments are what was passed" {
	check_copies
	assert_json plan.json '[.probes[] | select(.event == "lprobe/everywhere") | .inlined] == [false, true, true, true] and
		any(.probes[]; .symbol | startswith("cloned.")) and any(.skipped[]; .symbol | startswith("split.part"))'
	check_values
}

# kernels: k61 k73
@test "from clang, one call is one hit in every copy, and arguments are what was passed" {
	module=$KMOD/shapes_clang/shapes.ko
	check_copies
	check_values "${ON_ARM64:+[2, 3, 4]}"
}

# kernels: k612
@test "DWARF 4 gives the same hits and arguments" {
	module=$KMOD/shapes_rebuilt/shapes.ko
	check_copies
	check_values
}

# kernels: k61 k73
@test "with no file at all, twins get a probe each and BTF gives the arguments" {
	hide_debug_files
	insmod "$module"
	insmod "$KMOD/shapes/shapes_other.ko"
	lprobe add --json twin load_elf_phdrs cloned >plan.json
	assert_json plan.json '[.probes[] | select(.symbol == "load_elf_phdrs") | .module] | sort == [null, null, "shapes", "shapes_other"]'
	counting shapes_round
	assert_equal "$(($(kprobe_hits twin) + $(kprobe_hits twin_1))) $(kprobe_hits cloned)" "8 5"
	run -1 lprobe add -m shapes twin@b.c
	assert_contains "$output" "cannot tell whether this twin is the one in b.c"
	clear_probes
	rmmod shapes_other
	lprobe trace --json -m shapes 'scalars negative seventh' 'members outer->next->label:string outer->middle' \
		'members%return $retval->numbers[3]' -- bash -c 'echo >/proc/shapes' >hits.json
	assert_json hits.json -s 'map(.args) == [{ negative: -123456, seventh: -7 }, { label: "far away", middle: 99 }, { numbers: 4 }]'
}

# kernels: k61 k73
@test "a return probe reads a parameter, whether or not the kernel keeps it" {
	insmod "$module"
	run --separate-stderr lprobe trace --json -m "$module" 'scalars%return small' -- bash -c 'echo >/proc/shapes'
	assert_contains "$output" '"args":{"small":65000}'
}

# kernels: k61 k73
@test "a patched function is probed in the body that runs" {
	[ -d /sys/kernel/livepatch ] || skip "this kernel has no live patching"
	insmod "$module"
	insmod "$KMOD/patch/patch.ko"
	wait_until 60 grep -qx 0 /sys/kernel/livepatch/patch/transition
	run -0 lprobe add -m shapes shapes_answer
	assert_contains "$output" "shapes_answer is live-patched: patch:better_answer runs in its place"
	assert_equal "$(counting cat /proc/shapes) $(kprobe_hits shapes_answer)" "100 1"
	clear_probes
	echo 0 >/sys/kernel/livepatch/patch/enabled
	wait_until 60 rmmod patch
}

# kernels: k61
@test "a probe whose module came back as another build is stale, and is not read until it is added again" {
	insmod "$module"
	lprobe add -m "$module" "shapes_answer+$PAST_HOOK"
	rmmod shapes
	assert_matches "$(lprobe list)" "stale .* shapes is not loaded"
	insmod "$KMOD/shapes_rebuilt/shapes.ko"
	assert_matches "$(lprobe list)" "stale .* shapes was reloaded as another build; add it again"
	run -1 lprobe trace -- true
	assert_contains "$output" "shapes_answer is not traced"
	run -1 lprobe add -m "$module" twin
	assert_contains "$output" "is of another build than the running shapes"
	lprobe add -m shapes shapes_answer
	assert_matches "$(lprobe list)" "shapes_answer +dormant"
}
