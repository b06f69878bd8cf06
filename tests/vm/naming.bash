# shellcheck shell=bash

# assert_workloads_named MODE...: each of these modes of `load` shows its known lock by name.
# Whether threads meet is up to the host's scheduler, so a mode gets three tries.
assert_workloads_named() {
	local missing=("$@") mode known

	for _ in 1 2 3; do
		lprobe contention --json -- bash -c 'for mode; do load "$mode" 1 8; done' - "${missing[@]}" |
			jq -r '.locks[].name' >>names
		missing=()
		while read -r mode known; do
			[[ " $* " != *" $mode "* ]] || grep -qE "$known" names || missing+=("$mode")
		done <"$PROJECT/tests/fixtures/load.key"
		[ ${#missing[@]} -gt 0 ] || return 0
	done
	fail "the locks of ${missing[*]} are not among: $(sort -u names)"
}
