#!/usr/bin/env bats
# kernels: (k61 k612) k73
# shellcheck disable=SC2016 # jq's variables

load futexes

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	hide_debug_files
	cp "$USER/relay-glibc" relay-vector
	cp "$USER/relay-musl" relay-rwlock
	cp "$USER/relay-glibc" relay-inside
	measure_programs -- sh -c "exec >accounts; $USER/tenant brush >/dev/null
		$USER/relay-glibc own 20; ./relay-vector vector 20 10000; ./relay-rwlock rwlock 20 10000
		for kind in stripped musl musl-static musl-bare 32; do $USER/relay-\$kind mutex 20; done
		unshare -fpm sh -c 'mkdir box; mount -t tmpfs none box; mv relay-inside box; box/relay-inside own 20 10000'
		python3 $PANTRY lock 15; python3 $PANTRY rlock 15 0.03; python3 $PANTRY gil 200 0"
}

setup() {
	cd "$BATS_FILE_TMPDIR" || return
}

# only_lock PROGRAM MODE CONDITION: it has one lock, with the time that it has said, and no idler ranks.
only_lock() {
	shows "[.locks[] | select(.object == \"$1\" or .name == \"lock in $1\")] | none(.[1:][]; .wait_ns > 1e8) and
		(.[0] | (.wait_ns | near(20; said(\"$1\"; \"$2\"))) and $3)"
}

@test "only futex calls that sleep are waits" {
	shows '[.locks[] | select(.name == "door" or .name == "gate") | [.name, .waits]] == [["door", 5]]'
}

@test "a lock of the program's own making has its name, and the caller of its locking function" {
	only_lock relay-glibc own '.name == "token" and .type == "futex" and
		.callers[0].function == "run_leg" and .holders[0].function == "run_leg"'
}

@test "so it has through futex_waitv, and in a container" {
	only_lock relay-vector vector '.name == "token" and .callers[0].function == "run_leg"'
	only_lock relay-inside own '.name == "token" and .callers[0].function == "run_leg"'
}

@test "sleeps that are only like a lock's are other waits, with their size, and known idleness is not" {
	shows 'others_in("relay-glibc"; "take_turns") / ($said[0].run_ns * 2) | . > 0.6 and . < 1.5'
	shows 'others_in("relay-glibc"; "spread_news") > 0 and others_in("relay-glibc"; "doze") > 0'
	shows 'others_in("relay-glibc"; "await_start|pass_job|main") == 0'
}

@test "musl's locks have their names and callers, linked either way" {
	for kind in musl musl-static; do
		only_lock relay-$kind mutex '.name == "baton" and .type == "pthread-mutex" and
			.callers[0].function == "run_leg" and .holders[0].function == "run_leg"'
	done
	only_lock relay-rwlock rwlock '.name == "track" and .type == "pthread-rwlock" and
		.callers[0].function == "run_leg"'
}

@test "a stripped static program's mutex is at its address, and so is its caller" {
	local kind lock caller

	for kind in stripped musl-bare; do
		read -r lock caller < <(nm "$USER/relay-$kind.symbols" |
			awk '{ at[$3] = substr($1, match($1, /[^0]/)) } END { print at["baton"], at["run_leg"] }')
		only_lock relay-$kind mutex ".name == \"relay-$kind+0x$lock\" and .type == \"pthread-mutex\" and
			([.callers[0], .holders[0] | .function] | unique) == [\"relay-$kind+0x$caller\"]"
	done
}

@test "a 32-bit program's lock is ranked" {
	skip_on_arm64 "32-bit programs are not read"
	only_lock relay-32 mutex '.type == "futex"'
}

@test "Python's Lock, RLock and GIL have their callers, and nothing that idles on a lock ranks" {
	shows_python
}
