#!/usr/bin/env bats
# kernels: (k612) k73

load tenant

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	hide_debug_files
	cp "$TENANT-musl-static" tenant-static
	lprobe contention --user --type pthread-mutex,pthread-rwlock,futex -o recording -- sh -c "
		$TENANT waitv brush; $TENANT-musl; ./tenant-static; $TENANT-32" >/dev/null
}

# not_seen REGEX
not_seen() {
	assert_matches "$(jq -r '.not_seen[]' "$BATS_FILE_TMPDIR/recording")" "$1"
}

@test "only futex calls that sleep are waits" {
	assert_json "$BATS_FILE_TMPDIR/recording" '[.locks[] | select(.name == "door" or .name == "gate") |
		[.name, .waits]] == [["door", 5]]'
}

@test "programs that use musl are named, and none of their waits is ranked" {
	not_seen 'use musl: tenant-(musl, tenant-static|static, tenant-musl)'
	assert_json "$BATS_FILE_TMPDIR/recording" '[.locks[].tasks[].comm | select(startswith("tenant"))] |
		unique == ["tenant"]'
}

@test "a 32-bit program and a user of futex_waitv are named" {
	not_seen '32-bit programs: tenant-32'
	not_seen 'futex_waitv in tenant'
}
