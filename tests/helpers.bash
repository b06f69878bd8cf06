# shellcheck shell=bash
# Assertions for the tests on the host and in guests. Each says what it saw when it fails.

STRICT_JQ_DIRECTORY=${BASH_SOURCE[0]%/*}
[[ $STRICT_JQ_DIRECTORY == /* ]] || STRICT_JQ_DIRECTORY=$PWD/$STRICT_JQ_DIRECTORY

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
	[[ -n $2 && $1 == *"$2"* ]] || fail "expected '$2' in: $1"
}

# assert_same ACTUAL EXPECTED: for two outputs, which must not both be empty.
assert_same() {
	[ -n "$2" ] || fail "there is nothing to compare '$1' with" || return
	assert_equal "$1" "$2"
}

# assert_lacks TEXT PIECE: also true of no text.
assert_lacks() {
	[[ $1 != *"$2"* ]] || fail "did not expect '$2' in: $1"
}

# assert_matches TEXT REGEX
assert_matches() {
	[[ -n $2 && $1 =~ $2 ]] || fail "expected a match of '$2' in: $1"
}

# assert_within PERCENT ACTUAL EXPECTED, for integers.
assert_within() {
	[[ "$2 $3" =~ ^[0-9]+\ [0-9]+$ ]] || fail "expected two numbers, got '$2' and '$3'" || return
	local difference=$(($2 - $3))

	((${difference#-} * 100 <= $1 * $3)) || fail "expected $3 within $1%, got $2"
}

# json_is_true FILE [JQ_OPTION]... FILTER: the file is not empty, the filter has results, and each is
# `true`. If not, it prints what came instead. The filter is read under the rules of strict.jq.
json_is_true() {
	local results only_true=$'^(true\n)*true$'

	[[ ! -f $1 || -s $1 ]] || fail "$1 is empty" || return
	# jq's status speaks only of the file's last value, so its messages count as results.
	results=$(jq -c -L "$STRICT_JQ_DIRECTORY" "${@:2:$#-2}" "include \"strict\"; ${*: -1}" "$1" 2>&1) &&
		[[ $results =~ $only_true ]] && return
	fail "jq gave: ${results:-nothing}"
}

# assert_json FILE [JQ_OPTION]... FILTER
assert_json() {
	json_is_true "$@" || fail "${*: -1} does not hold for: $(head -c 4000 "$1")"
}

# wait_until SECONDS COMMAND...
wait_until() {
	local deadline=$((SECONDS + $1))

	until "${@:2}"; do
		((SECONDS <= deadline)) || fail "still not true after $1 s: ${*:2}" || return
		sleep 0.1
	done
}
