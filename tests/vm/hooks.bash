# shellcheck shell=bash
# For the tests of waits that fire no lock tracepoint. A scene is a function that lprobe runs.

# shellcheck source=tests/vm/waits.bash
. "${BASH_SOURCE[0]%/*}/waits.bash"

export DM_DISABLE_UDEV=1 DISK=/dev/mapper/stalling

# play SCENE [OPTION]...: measures it into r.json, and fails if the scene did.
play() {
	rm -f played
	lprobe contention --json "${@:2}" -- bash -ec "$(declare -f); $1; : >played" >r.json
	[ -e played ] || fail "$1 did not play to its end"
}

is_on_stack() {
	[[ $(<"/proc/$1/stack") =~ $2 ]]
}

# block NAME FUNCTIONS COMMAND...: starts it under that name, and returns once it sleeps beneath a
# function that the regular expression matches.
block() {
	ln -sf "$(type -P "$3")" "$1"
	"./$1" "${@:4}" &
	wait_until 60 is_on_stack $! "$2"
}

# tests/kmod/bits describes these.
bits() {
	echo "$*" >/proc/bits
}

# block_on LOCK NAME
block_on() {
	block "$2" "want_$1" sh -c "echo pass $1 >/proc/bits"
}

# add_disk [SECTORS]: $DISK, on /dev/ram0. What is asked of it while it is stalled waits.
add_disk() {
	modprobe brd rd_size=400000
	modprobe -a dm-mod dm-delay
	dmsetup create stalling --table "0 ${1:-32768} linear /dev/ram0 0"
}

stall_disk() {
	dmsetup suspend --nolockfs stalling
}

resume_disk() {
	dmsetup resume stalling
}

# mount_ext4 [MKFS_OPTION]...: a new one of 16 MiB, at disk/.
mount_ext4() {
	mkfs.ext4 -qF -b 4096 -E nodiscard,lazy_itable_init=0 "$@" "$DISK" 16M >/dev/null
	mkdir -p disk
	mount -o noatime "$DISK" disk
}

remove_disk() {
	[ -e "$DISK" ] || return 0
	resume_disk
	! mountpoint -q disk || umount disk
	dmsetup remove --retry stalling
}

is_hooked_again() {
	compgen -G "$TRACEFS/events/lprobe_*/wait_begin_$1" >/dev/null
}

# load_and_await_hooks MODULE ROUND: lprobe arms the hooks within one turn of its housekeeping.
load_and_await_hooks() {
	modprobe "$1"
	wait_until 120 is_hooked_again "$2"
	wait_until 120 is_idle "$PPID"
}

is_idle() {
	is_on_stack "$1" 'poll|sigtimedwait|nanosleep'
}

# sees FILTER...: `holds`, with waits_of(LOCK) for the number of waits of each task, by name, and
# blamed(COMM) for the time in the rows of hooked types that tasks of that name have.
sees() {
	# shellcheck disable=SC2016 # jq's variables
	local lead='def waits_of($name): lock($name).tasks | group_by(.comm) |
			map({(.[0].comm): (map(.waits) | add)}) | add;
		def blamed($comm): [.locks[] | select(.type | IN("folio", "buffer", "bit-lock", "journal")) |
			.tasks[] | select(.comm == $comm).wait_ns] | add // 0;'

	holds "${@/#/$lead}"
}
