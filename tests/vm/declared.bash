# shellcheck shell=bash disable=SC2016 # jq's variables
# What the tests of --wait and of the runtimes share.

export DECLARED=$BUILD/fixtures/declared
BANK_SOURCE=$PROJECT/tests/fixtures/declared/bank.go

# assert_as_accounted REPORT ACCOUNT: each name has the count, and about the time, that the program gives.
assert_as_accounted() {
	assert_json "$2" --slurpfile report "$1" '. as $own | [$report[0].locks[] | select(.name == $own.name)] |
		length == 1 and (.[0] | .type == "declared" and .user and .waits == $own.waits and
		.wait_ns <= $own.wait_ns and .wait_ns >= $own.least_ns)'
}

# assert_bank REPORT ACCOUNT OBJECT VAULT RATES: the report has the waits of `bank locks`, and no others.
assert_bank() {
	assert_json "$1" --slurpfile account "$2" --arg object "$3" --arg vault "$4" --arg rates "$5" \
		--argjson least "${LEAST_SHARE:-0.8}" \
		--argjson line "$(sed -n '/the line of deposit/=' "$BANK_SOURCE")" '
		($account | map({ (.name): .wait_ns }) | add) as $own |
		[.locks[] | select(.type == "go-mutex" and .object == $object)] as $locks |
		[$locks[].callers[]] as $callers |
		($callers | map(.function) | unique) == ($own | keys) and
		($own | to_entries | all(. as $each | [$callers[] | select(.function == $each.key).wait_ns] | add |
			. <= $each.value and . >= $least * $each.value)) and
		($locks[0] | .name == $vault and .user and .callers[0].function == "main.deposit" and
			.callers[0].line == $line and .holders[0].function == "main.deposit") and
		($locks | any(.name == "lock in main.transfer")) and
		($locks | map(select(.callers | any(.function == "main.quote")))[0] |
			(.name | test($rates)) and (.modes | map(.mode) | sort) == ["read", "write"] and
			(.instances | length) == 1)'
}

# in_container PROGRAM ARGUMENT...: runs a static program from an overlay that only it has mounted.
in_container() {
	mkdir -p image root
	[ -e image/app ] || cp "$1" image/app
	unshare -m -p -f sh -c 'mkdir -p "layer$0"; mount -t overlay -o "lowerdir=layer$0:image" none root &&
		exec chroot root /app "$@"' "$RANDOM" "${@:2}"
}

# A breakpoint makes a page of its code the process's own. The last few follow at once.
wait_for_probes() {
	until sed '/^Anonymous/q' "/proc/$1/smaps" | grep -q '^Anonymous: *[1-9]'; do sleep 0.2; done
	sleep 3
}
export -f wait_for_probes
