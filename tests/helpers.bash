# shellcheck shell=bash
# Assertions for the tests on the host and in guests. Each says what it saw when it fails.

fail() {
	printf '%s\n' "$*" >&2
	return 1
}

# assert_equal ACTUAL EXPECTED
assert_equal() {
	[ "$1" = "$2" ] || fail "expected '$2', got '$1'"
}

# assert_contains TEXT PIECE
assert_contains() {
	[[ $1 == *"$2"* ]] || fail "expected '$2' in: $1"
}

# assert_lacks TEXT PIECE
assert_lacks() {
	[[ $1 != *"$2"* ]] || fail "did not expect '$2' in: $1"
}

# assert_matches TEXT REGEX
assert_matches() {
	[[ $1 =~ $2 ]] || fail "expected a match of '$2' in: $1"
}

# assert_within PERCENT ACTUAL EXPECTED, for integers.
assert_within() {
	local difference=$(($2 - $3))

	((${difference#-} * 100 <= $1 * $3)) || fail "expected $3 within $1%, got $2"
}

# assert_json FILE [JQ_OPTION]... FILTER: the filter's last result is true.
assert_json() {
	jq -e "${@:2}" "$1" >/dev/null || fail "${*: -1} does not hold for: $(head -c 4000 "$1")"
}

# wait_until SECONDS COMMAND...
wait_until() {
	local deadline=$((SECONDS + $1))

	until "${@:2}"; do
		((SECONDS <= deadline)) || fail "still not true after $1 s: ${*:2}" || return
		sleep 0.1
	done
}
