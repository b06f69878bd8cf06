#!/usr/bin/env bats
# Probes for a module that is not loaded yet.
# shellcheck disable=SC2016 # $retval is lprobe's
# kernels: k61 (k510 k73)
# modules: shapes shapes_rebuilt

load everyday
load probing

teardown() {
	clear_probes
	[ ! -d /sys/module/shapes ] || rmmod shapes
	[ ! -d /sys/module/dummy ] || rmmod dummy
}

@test "a module's init is caught, and another build of it is neither reported nor left armed" {
	cat >loads <<-'SCRIPT'
		insmod "$KMOD/shapes/shapes.ko" && cat /proc/shapes && rmmod shapes
		insmod "$KMOD/shapes_rebuilt/shapes.ko" && cat /proc/shapes
		until [ "$(grep -c disarmed told)" = 2 ]; do sleep 0.1; done
		grep shapes_answer /sys/kernel/debug/kprobes/list >armed
	SCRIPT
	traced -m "$KMOD/shapes/shapes.ko" shapes_start shapes_answer -- bash loads
	assert_json hits.json -s 'map(.event) == ["lprobe/shapes_start", "lprobe/shapes_answer"]'
	assert_contains "$(<told)" "lprobe/shapes_answer is disarmed: shapes was loaded as another build"
	assert_contains "$(<armed)" "[DISABLED]"
	assert_nothing_left
}

# kernels: (k510 k61 k73)

@test "an installed module is probed by its name, with arguments and stacks" {
	traced --stack -m dummy dummy_init_module 'dummy_setup dev->name' 'dummy_init_module%return $retval' -- modprobe dummy numdummies=2
	assert_json hits.json -s 'map(.event[7:]) == ["dummy_init_module", "dummy_setup", "dummy_setup", "dummy_init_module__return"] and last.args.retval == 0'
	assert_json hits.json -s '.[1].stack[0] | test("^dummy_setup\\+0x[0-9a-f]+ \\[dummy\\]$")'
}

@test "a placed probe waits for its module, and is stale in another build" {
	lprobe add -m "$KMOD/shapes/shapes.ko" shapes_start
	assert_matches "$(lprobe list)" "shapes_start +dormant"
	counted -- insmod "$KMOD/shapes/shapes.ko"
	assert_counts '[[null, 1]]'
	rmmod shapes
	insmod "$KMOD/shapes_rebuilt/shapes.ko"
	assert_matches "$(lprobe list)" "stale .* shapes was loaded as another build"
}
