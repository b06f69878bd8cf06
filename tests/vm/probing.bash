# shellcheck shell=bash
# What the tests of probes share.

# kprobe_hits EVENT: the kernel's own count, over all the event's places.
kprobe_hits() {
	local name hits total=0

	while read -r name hits _; do
		[ "$name" != "$1" ] || total=$((total + hits))
	done <"$TRACEFS/kprobe_profile"
	echo "$total"
}

# counting COMMAND...: runs it while ftrace reads lprobe's probes.
counting() {
	echo 1 >"$TRACEFS/events/lprobe/enable"
	"$@"
	echo 0 >"$TRACEFS/events/lprobe/enable"
}

shapes_round() {
	echo hello >/proc/shapes
}

# marked_line FILE MARK: the number of the line in the module's source that has "line: MARK".
marked_line() {
	grep -n "line: $2" "$PROJECT/tests/kmod/shapes/$1" | cut -d : -f 1
}

clear_probes() {
	[ ! -e "$TRACEFS/events/lprobe/enable" ] || echo 0 >"$TRACEFS/events/lprobe/enable"
	: >"$TRACEFS/kprobe_events"
	rm -rf /run/lprobe
}
