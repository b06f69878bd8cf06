# shellcheck shell=bash
# For tests on the host that install lprobe in a guest, and read here what it recorded there.

HOSTILE=$'<script>,"=1+1\e'

# main_job KERNEL FOLDER 'INSTALL': in a guest, runs the shell text that installs lprobe, hides the
# checkout, and runs the three commands on real clashes. What they print and save ends up in FOLDER.
main_job() {
	"$PROJECT/tests/vm/kmod" "$1" waits
	mkdir -p "$2"
	cp "$BUILD/kmod/$1/waits/waits.ko" "$BUILD/fixtures/load" "$PROJECT/tests/vm/helpers.bash" "$2"
	"$PROJECT/tests/vm/guest" "$1" -t 900 -o "$2" -- "
		set -e
		cd /out
		umount -l $(printf %q "$BUILD") 2>/dev/null || true
		umount -l $(printf %q "$PROJECT")
		$3
		HOSTILE=$(printf %q "$HOSTILE")
		$(declare -f job_in_guest)
		job_in_guest"
}

job_in_guest() {
	# shellcheck source=tests/vm/helpers.bash
	. ./helpers.bash
	command -v lprobe >where
	insmod waits.ko
	start_conntrack
	lprobe add -m nf_conntrack nf_ct_resolve_clash
	lprobe list >list.txt
	lprobe export --textfile /out/lprobe.prom --by task --interval 1 &
	until [ -e lprobe.prom ]; do
		kill -0 $!
		sleep 0.2
	done
	# shellcheck disable=SC2016 # the inner shell expands it
	lprobe contention -o recording.json -- bash -c '
		for _ in 1 2; do (printf %s "$1" >/proc/self/comm && echo mutex 0 100 5000 >/proc/waits) & done
		wait
		./load clash 2 8 >/dev/null' - "$HOSTILE" >live.txt
	kill $!
	wait $!
}

# assert_main_job FOLDER PATH: the lprobe at PATH did it.
assert_main_job() {
	assert_equal "$(cat "$1/where")" "$2"
	assert_contains "$(cat "$1/list.txt")" nf_ct_resolve_clash
	assert_json "$1/recording.json" '.probes[0].event == "lprobe/nf_ct_resolve_clash" and
		any(.locks[]; .name == "plain_mutex" and .waits > 0) and
		(.host.build_id | test("^[0-9a-f]{40}$")) and .command[1] == "contention" and
		(.bpf.programs | length > 0 and all(.id > 0 and (.tag | length) == 16 and .xlated_bytes > 0))'
}
