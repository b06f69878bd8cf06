# shellcheck shell=bash
# `load lines`, after common: runs a program under breakpoints at the places of lprobe's plan.

# hits PROGRAM SPEC [OPTION]...: prints the SPEC's hits in one run. The plan stays in plan.json.
hits() {
	local offsets

	lprobe add -n --json -x "./$1" "${@:3}" "$2" >plan.json || return
	mapfile -t offsets < <(jq '.probes[].file_offset' plan.json)
	count_hits hits.txt "./$1" "${offsets[@]}" >output.txt || return
	awk '{ sum += $2 } END { print sum }' hits.txt
}

# assert_hits COUNT PROGRAM SPEC [OPTION]...: exactly so many, with nothing skipped.
assert_hits() {
	local got

	got=$(hits "${@:2}")
	[ "$got" = "$1" ] || fail "$3 in $2: expected $1 hits, got $got" || return
	assert_json plan.json '.skipped == []'
}

# marked FILE MARK: FILE:LINE, for the line that has the comment MARK.
marked() {
	echo "$1:$(grep -n "/\* $2 \*/" "$1" | cut -d: -f1)"
}
