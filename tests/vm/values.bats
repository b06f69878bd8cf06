#!/usr/bin/env bats
# What probes record, against what the probed programs say. tests/cli/values.bats has the refusals.
# kernels: k612

load user
load ../values

teardown() {
	remove_uprobes
}

# plan_values PROGRAM: adds a SPEC for each point to "specs", and what it must record to "expected".
plan_values() {
	local -A events=() arguments=()
	local point argument value

	"$1" >said
	while IFS=$'\t' read -r point argument value; do
		[[ $value && $value != '!'* ]] || continue
		number=$((number + 1))
		events[$point]=${events[$point]:-e$number}
		arguments[$point]+=" v$number=$argument"
		echo "v$number ${1##*/} $point $argument = $value" >>expected
	done <said
	for point in "${!events[@]}"; do
		echo "-x $(file_of "$1" "$point") ${events[$point]}=$point${arguments[$point]}" >>specs
	done
}

# check_values PROGRAM: each value, in every build of it. A library's are hit by each build.
check_values() {
	local builds program number=0

	builds=$(builds_of "$1")
	for program in $builds; do
		plan_values "$program"
	done
	lprobe add --from specs >/dev/null
	# shellcheck disable=SC2016,SC2086 # the inner shell expands it; the builds are words
	lprobe trace --json -- sh -c 'for program; do "$program"; done >/dev/null' sh $builds >hits
	jq -r '.args | to_entries[] | "\(.key) \(.value | tojson)"' hits | sort -u >recorded
	awk 'NR == FNR { got[$1] = got[$1] " " $2; next } { sub(/ = .*/, ""); print $0 " =" got[$1] }' \
		recorded expected | diff expected -
	((number > 10))
}

@test "parameters and results are read where the calling convention has them" {
	check_values calls
}

@test "a line reads the variables of its own view and block, and text ends with its array" {
	check_values locals
}

@test "names follow C++'s scopes, and classes are passed as C++ passes them" {
	check_values scopes
}

@test "a global is the one that the code uses, not a namesake or a dead copy" {
	check_values globals
}

@test "a filter compares an array of char, and the text still ends with the array" {
	local program=$VALUES/locals-gcc-O2

	lprobe trace --json -x "$program" --filter 'code ~ "ABC*"' 'show record->code' -- \
		sh -c "$program >/dev/null" >hits
	assert_json hits -s 'map(.args) == [{ code: "ABCD" }]'

	lprobe add -x "$program" 'mine/shown=show record->code'
	lprobe trace --json --filter 'code ~ "ABC*"' -- sh -c "$program >/dev/null" >hits
	assert_json hits -s 'map([.event, .args.code]) == [["mine/shown", "ABCD"]]'
	lprobe trace --json --filter 'code == "other"' -- sh -c "$program >/dev/null" >hits
	assert_equal "$(<hits)" ''
	assert_equal "$(grep -c . "$TRACEFS/uprobe_events")" 1
}
