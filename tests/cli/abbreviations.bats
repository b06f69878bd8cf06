#!/usr/bin/env bats
# A new option must not take over, or make ambiguous, an abbreviation that a release accepted.
# shellcheck disable=SC2154 # `run` sets stderr
load common

# assert_means COMMAND TYPED OPTION: a misuse of the option names it, before anything is done.
assert_means() {
	if lprobe "$1" --help | grep -qE -- "--$3 [A-Z']"; then
		run -2 --separate-stderr lprobe "$1" "--$2"
		assert_contains "$stderr" "--$3 needs a value"
	else
		run -2 --separate-stderr lprobe "$1" "--$2=x"
		assert_contains "$stderr" "--$3 takes no value"
	fi
}

# at_risk 'OLD...' 'NOW...': prints each start of a new option that abbreviated just one old one, and that one.
at_risk() {
	awk -v old="$1" -v now="$2" 'BEGIN {
		split(old, olds); split(now, nows)
		for (o in olds) known[olds[o]]
		for (n in nows) for (size = length(nows[n]); !(nows[n] in known) && size; size--) {
			typed = substr(nows[n], 1, size); count = 0
			for (o in olds) if (index(olds[o], typed) == 1) { count++; meant = olds[o] }
			if (count == 1) print typed, meant
		}
	}' | sort -u
}

@test "every released option is still there, and every abbreviation of one keeps its meaning" {
	assert_equal "$(at_risk 'user cpu caller' 'user until-wait children')" "u user"
	while read -r command old; do
		now=$(lprobe "$command" --help | sed -nE 's/^ +(-., )?--([a-z-]+).*/\2/p' | xargs)
		for option in $old; do
			assert_contains " $now " " $option "
		done
		while read -r typed meant; do
			assert_means "$command" "$typed" "$meant"
		done < <(at_risk "$old" "$now")
	done < <(grep -v '^#' "$BATS_TEST_DIRNAME/released-options.txt")
}

@test "--b is --by, as in the first release, and --u is --user" {
	for command in contention top export; do
		assert_means $command b by
		assert_means $command u user
	done
}
