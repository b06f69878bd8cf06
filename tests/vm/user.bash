# shellcheck shell=bash
# What the guest tests of programs share.

USER=$BUILD/fixtures/user
export LD_LIBRARY_PATH=$USER

# start_waiting COMMAND...: starts a fixture, which says "ready" and waits. Sets $waiting to its pid.
start_waiting() {
	mkfifo go said
	"$@" <go >said &
	export waiting=$!
	exec 7>go 8<said
	read -r _ <&8
}

# Lets it go on, and prints the rest of its output.
finish_waiting() {
	echo >&7
	cat <&8
}

# while_read COMMAND...: runs it while ftrace, not lprobe, reads all of lprobe's probes.
while_read() {
	echo 1 >"$TRACEFS/events/lprobe/enable"
	"$@"
	echo 0 >"$TRACEFS/events/lprobe/enable"
}

# assert_hits EVENT=COUNT...: by the kernel's own profile, summed over each event's places.
assert_hits() {
	local -A hits=()
	local event count expected

	while read -r _ event count; do
		hits[$event]=$((${hits[$event]:-0} + count))
	done <"$TRACEFS/uprobe_profile"
	for expected; do
		assert_equal "${expected%=*}=${hits[${expected%=*}]:-none}" "$expected"
	done
}

remove_uprobes() {
	[ ! -e "$TRACEFS/events/lprobe/enable" ] || echo 0 >"$TRACEFS/events/lprobe/enable"
	: >"$TRACEFS/uprobe_events"
	: >"$TRACEFS/trace"
}
