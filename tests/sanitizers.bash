# shellcheck shell=bash
# Collects the sanitizers' reports in files, so that a test fails on one whatever it does with the
# program's status and output.

# watch_sanitizers DIRECTORY: for all programs that start from now on.
watch_sanitizers() {
	SANITIZER_REPORTS=$1
	[ -d "$1" ] || mkdir -m 1777 "$1"
	# Their own status is 1, like that of lprobe's refusals. Beside ASan, gcc's UBSan ignores
	# log_path; so it aborts, and ASan reports that with its stack.
	export ASAN_OPTIONS="log_path='$1/report':exitcode=99:handle_abort=1"
	export UBSAN_OPTIONS="log_path='$1/report':exitcode=99:abort_on_error=1"
}

# Fails if there are reports, which it prints and removes.
assert_no_sanitizer_report() {
	local reports=("$SANITIZER_REPORTS"/report.*)

	[ -e "${reports[0]}" ] || return 0
	head -n 60 "${reports[@]}"
	rm "${reports[@]}"
	return 1
}
