#!/usr/bin/env bats
# The static binary, in a root that holds only busybox and the modules.
# kernels: k510

load probing

bare() {
	chroot "$BATS_FILE_TMPDIR/root" /bin/busybox env PATH=/bin "$@"
}

setup_file() {
	local folder

	mkdir -p root/{bin,proc,sys,dev,run,tmp,lib/modules}
	cp /bin/busybox "$BUILD/static/lprobe" root/bin
	for folder in proc sys dev lib/modules; do
		mount --rbind "/$folder/" "root/$folder"
		mount --make-rslave "root/$folder"
	done
}

teardown_file() {
	clear_probes
	umount -l root/{proc,sys,dev,lib/modules}
}

@test "it adds, lists and measures, and counts what the kernel counts" {
	start_conntrack
	use_cpus 4
	bare lprobe add -m nf_conntrack nf_ct_resolve_clash __nf_conntrack_confirm
	assert_matches "$(bare lprobe list)" 'nf_ct_resolve_clash +dormant'
	mkfifo "$BATS_FILE_TMPDIR"/root/tmp/{begun,ended}
	bare lprobe contention --json -- busybox sh -c 'echo >/tmp/begun; read line </tmp/ended' >r.json &
	read -r <"$BATS_FILE_TMPDIR/root/tmp/begun"
	load_workload=$(type -P load)
	"$load_workload" clash 1 4
	"$load_workload" dir 1 8
	echo >"$BATS_FILE_TMPDIR/root/tmp/ended"
	wait $!
	stop_conntrack
	assert_json r.json --argjson hits "$(kprobe_hits __nf_conntrack_confirm)" '
		(.probes[] | select(.function == "__nf_conntrack_confirm") | .calls > 0 and .calls + .missed == $hits) and
		any(.locks[]; .name == "inode.i_rwsem")'
}

@test "it reads UTF-16, and asks for no debuginfod library" {
	echo vfs_read | iconv -t UTF-16 >"$BATS_FILE_TMPDIR/root/tmp/specs"
	run -0 bare DEBUGINFOD_URLS=file:///nowhere lprobe add -n --from /tmp/specs
	assert_contains "$output" vfs_read+0
	assert_contains "$output" "debuginfod-find is not installed"
}
