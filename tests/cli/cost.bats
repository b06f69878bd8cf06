#!/usr/bin/env bats
# --budget, and how a recording's cost and sampled callers are read, merged and shown.
# shellcheck disable=SC2154 # `run` sets stderr
load common

INVENTED=$PROJECT/tests/recordings/invented.json

# The invented recording has 16 CPUs for 10 s, so this is 2% for it all, and 1.5% for counting.
make_costly() {
	jq '.cost = {cpu_ns: 3.2e9, counting_ns: 2.4e9, stacks_ns: 0.4e9, budget: 0.01} |
		.locks[0] += {sampled: true, sampled_waits: 700}' "$INVENTED" >"$BATS_TEST_TMPDIR/costly.json"
	cd "$BATS_TEST_TMPDIR" || return
}

@test "a budget is a percentage, and --b is still --by" {
	local command words

	for command in contention top 'export --textfile m.prom'; do
		read -ra words <<<"$command"
		run -2 lprobe "${words[@]}" --budget lots
		assert_contains "$output" "--budget takes a percentage from 0 up, not 'lots'"
		run -2 lprobe "${words[@]}" --bu 101%
		assert_contains "$output" "from 0.001 to 100"
		run -2 lprobe "${words[@]}" --b nothing
		assert_contains "$output" "--by takes"
	done
}

@test "every view says what measuring took, and which callers are estimates" {
	make_costly
	run -0 lprobe report costly.json
	assert_contains "$output" "Measuring took 2.0% of the CPUs.
Counting alone took 1.5%, more than the budget of 1%."
	assert_contains "$output" "The callers of 700 waits are estimates"
	assert_equal "$(grep -c 'sampled   the split by caller is an estimate' <<<"$output")" 1
	run -0 lprobe report --by caller costly.json
	assert_contains "$output" "the split by caller is an estimate"
	run -0 lprobe report --format html costly.json
	assert_contains "$output" "Measuring took 2.0%"
	run -0 --separate-stderr lprobe report --format csv costly.json
	assert_contains "$stderr" "callers of 700 waits are estimates"
	run -0 lprobe diff "$INVENTED" costly.json
	assert_equal "$(grep -c 'is an estimate' <<<"$output")" 1
}

@test "cost and sampling survive merging and filters, and a recording without them claims neither" {
	make_costly
	jq '.cost.cpu_ns = 6.4e9 | .started = "2026-02-01T00:00:00Z"' costly.json >more.json
	assert_equal "$(lprobe report --json costly.json more.json |
		jq -c '[.cost.cpu_ns, .cost.share, .locks[0].sampled_waits, .locks[1].sampled]')" \
		'[9600000000,0.03,1400,false]'
	assert_equal "$(lprobe report --json --caller do_unlinkat costly.json |
		jq -c '[.cost.share, .locks[0].sampled, any(.notes[]; test("are estimates"))]')" '[0.02,true,true]'
	assert_equal "$(lprobe report --json more.json "$INVENTED" | jq -c '[.cost, .locks[0].sampled]')" \
		'[null,true]'
	run -0 lprobe report "$INVENTED"
	assert_equal "$(grep -ci 'measuring\|estimate' <<<"$output")" 0
	jq '.cost.budget = -1' costly.json >bad.json
	run -1 lprobe report bad.json
	assert_contains "$output" '"budget" is not a number above 0'
}
