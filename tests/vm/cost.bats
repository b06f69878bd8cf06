#!/usr/bin/env bats
# modules: meter
# clock: instructions
# kernels: k612
# Callers at a million waits a second, and what measuring them takes. bench/meter has the jobs.

load waits

setup_file() {
	load_module meter
	hide_debug_files
}

# meter JOB COUNT [OPTION]...: measures into r.json, and puts the time of each event in own.json.
meter() {
	lprobe contention --json "${@:3}" -- sh -c "echo $1 $2 >/proc/meter" >r.json
	echo "{\"each_ns\": $(</proc/meter)}" >own.json
}

# is_true FILTER...: of the meter's spinlock, as `holds`. through(F) has its paths with F on them.
is_true() {
	# shellcheck disable=SC2016 # jq's variables
	local lead='.frames as $frames | .locks | max_by(.waits) |
		def through($name): [.paths[] | select(any(.stack[]; $frames[.].function == $name))];
		def waits_through($name): through($name) | map(.waits) | add;'

	holds "${@/#/$lead}"
}

# shellcheck disable=SC2016 # jq's variables
@test "two callers at a million waits a second are counted exactly, and a third's one long wait too" {
	meter callers 200000
	is_true '.waits == 200001 and .sampled == false and $own.each_ns < if env.ON_ARM64 then 2100 else 1600 end' \
		'waits_through("often") == 150000 and waits_through("seldom") == 50000' \
		'through("once") | length == 1 and .[0].waits == 1 and .[0].wait_ns >= 50e6' \
		'([.tasks[].waits] | add) == 200001 and ([.instances[].waits] | add) == 200001' \
		'(.wait_ns - through("once")[0].wait_ns) / .waits < 400'
	# All but the long wait is lprobe's doing, or the kernel's way into its programs.
	holds '($own.each_ns * 200000 - 52e6) as $added | .cost.counting_ns | . > 0.6 * $added and . < $added' \
		'.cost.share * .duration_ns / .cost.cpu_ns | . > 0.99 and . < 1.01'
	run -0 lprobe report r.json
	assert_contains "$output" "more than the budget of 1%"
}

@test "stacks that cannot be recognised are sampled within the budget, and a long wait keeps its own" {
	meter shifty 400000 --budget 2
	is_true '.waits == 400001 and .sampled and ([.paths[].waits] | add) == 400001' \
		'waits_through("often") / .waits | . > 0.6 and . < 0.9' \
		'through("once") | map(.wait_ns) | add >= 50e6' \
		'[.paths[] | select(.max_ns >= 50e6)] == [through("once")[] | select(.max_ns >= 50e6)]'
	# It may spend the budget of two seconds in advance.
	holds '.cost.budget == 0.02 and .cost.stacks_ns < 0.022 * (.duration_ns + 2e9)'
}

@test "with no budget, or with --caller, even those stacks are all exact" {
	meter shifty 4000 --budget 0
	is_true '.sampled == false and waits_through("often") == 3000 and waits_through("seldom") == 1000' \
		'waits_through("once") == 1'
	meter shifty 4000 --caller seldom
	holds '.total.waits == 1000'
}

@test "a page fault within a system call is not taken for one in the program, whose stack it starts with" {
	lprobe contention --json -- faults 300 200 >r.json
	is_true '.waits == 500 and .sampled == false and waits_through("ksys_write") == 200'
}
