# shellcheck shell=bash
# For the tests that measure tests/kmod/known, whose head describes its verbs.

known() {
	echo "$*" >/proc/known
}

# known_in CGROUP VERB...: from a new process in that cgroup.
known_in() (
	echo 0 >"/sys/fs/cgroup/$1/cgroup.procs"
	known "${@:2}"
)
export -f known known_in

turns() {
	cut -d' ' -f1 /proc/known
}

gate_has() {
	[ "$(cut -d' ' -f2 /proc/known)" = "$1" ]
}

# start_export OPTION...: as $exporter, into m.prom, with its messages in ./log.
start_export() {
	rm -f m.prom
	lprobe export --textfile m.prom --interval 200ms -v "$@" 2>log &
	exporter=$!
	wait_until 120 test -e m.prom
}

stop_export() {
	kill "$exporter"
	wait "$exporter"
}

# metric SERIES: its value, by the start of its line; 0 if there is none.
metric() {
	awk -v series="$1" 'index($0, series) == 1 { value = $NF } END { print value == "" ? 0 : value }' m.prom
}

waits_for() {
	metric "lprobe_lock_waits_total{lock=\"$1\""
}

renewals() {
	grep -c 'have been emptied' log || true
}

has_renewed() {
	(($(renewals) >= $1))
}

# await_renewals COUNT: so many more.
await_renewals() {
	wait_until 120 has_renewed $(($(renewals) + $1))
}

end_known_test() {
	local job

	for job in $(jobs -p); do
		kill -KILL "$job" 2>/dev/null || true
	done
	wait
	[ ! -d /sys/fs/cgroup/known ] || find /sys/fs/cgroup/known -depth -type d -delete
	[ ! -d "$TRACEFS/events/lprobe" ] || lprobe del --all
}
