#!/usr/bin/env bats
# The guests offer what the other tests count on.
# kernels: k61 k73

@test "debug files can be hidden" {
	[ -e "/usr/lib/debug/boot/vmlinux-$(uname -r)" ]
	hide_debug_files
	[ ! -e "/usr/lib/debug/boot/vmlinux-$(uname -r)" ]
}

@test "hidden debug files are back for the next test" {
	[ -e "/usr/lib/debug/boot/vmlinux-$(uname -r)" ]
}

@test "a test can have four CPUs" {
	assert_equal "$(nproc)" 2
	use_cpus 4
	assert_equal "$(nproc)" 4
}

@test "a guest cannot change the project" {
	run ! touch "$PROJECT/written-by-a-guest"
}
