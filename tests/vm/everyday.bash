# shellcheck shell=bash
# What the tests of trace and count share. The expected figures are in tests/fixtures/clerk.c.

CLERK=$BUILD/fixtures/clerk
export CLERK
# The clerk's system calls of getpgid() pass this plus a key, and the kernel looks that up.
export MARK=4100000

# traced OPTION... -- COMMAND...: the hits go to hits.json, the command's own lines to own.json.
traced() {
	lprobe trace --json "$@" >hits.json 2>told || fail "$(<told)"
	grep '^{' told >own.json || true
}

counted() {
	lprobe count --json "$@" >counts.json 2>told || fail "$(<told)"
}

# assert_counts JSON: the keys and their hits, as [[KEY, HITS], ...] in any order.
assert_counts() {
	assert_json counts.json "(.counts | map([.key, .hits]) | sort) == ($1 | sort) and .lost == 0"
}

assert_nothing_left() {
	assert_equal "$(cat "$TRACEFS"/[ku]probe_events)" ""
}

# address_of FUNCTION: in the clerk, as nm prints it but without its zeros.
address_of() {
	nm "$CLERK" | sed -n "s/^0*\([0-9a-f]*\) t $1\$/\1/p"
}
