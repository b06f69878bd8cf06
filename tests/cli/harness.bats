#!/usr/bin/env bats
# What runs and counts the tests reports their failures.
# shellcheck disable=SC2016 # for the inner shells

load common

# totals COMMAND...: records and counts it, as `make test` does.
totals() {
	"$PROJECT/scripts/record-tap" ./result.tap program "$@" >/dev/null
	"$PROJECT/scripts/count-tap" result.tap
}

# A program that leaks, overflows an int or reads freed memory when it has 1, 2 or 3 arguments.
build_faulty() {
	gcc -w -fsanitize=address,undefined -fno-sanitize-recover=all -o faulty -x c - <<-'C'
		#include <stdlib.h>
		int main(int count, char **arguments)
		{
			char *volatile memory = malloc(1);

			if (count == 2)
				for (int i = 0; i < 100; i++)
					memory = malloc(1);
			free(memory);
			return count == 3 ? count + 2147483647 : count == 4 ? *memory : 0;
		}
	C
}

@test "a program that fails, says nothing or stops early is counted as a failure" {
	run -0 totals printf '1..2\nok 1 a\nnot ok 2 # SKIP b\n'
	assert_contains "$output" "1 passed, 0 failed, 1 skipped"
	for script in 'echo ok 1 a; exit 1' true 'echo 1..2; echo ok 1 a' 'echo ok 1 a; echo "not ok 2 b # skip"' \
		'echo ok 1 a; echo "not ok 2 # SKIP b"; exit 1'; do
		run -1 totals sh -c "$script"
		assert_contains "$output" "passed, 1 failed"
	done
	run -1 "$PROJECT/scripts/count-tap" missing.tap
}

@test "a mistyped kernel and a choice of no test are failures" {
	printf '%s\n' '# kernels: k61 k16' '@test "a" {' '}' >typo.bats
	run -2 "$PROJECT/tests/vm/run" -k k61 typo.bats
	run -1 "$PROJECT/tests/vm/run" -k k61 -f 'no such name' "$PROJECT/tests/vm/machine.bats"
}

@test "on the host, a sanitizer's report is kept and has a status of its own" {
	build_faulty
	watch_sanitizers "$PWD/reports"
	./faulty
	assert_no_sanitizer_report
	for arguments in 1 '1 2' '1 2 3'; do
		run -99 sh -c "./faulty $arguments 2>/dev/null"
		run -1 assert_no_sanitizer_report
	done
}

@test "in a guest, each way to fail is reported, also a sanitizer's report that the test ignores" {
	build_faulty
	# A guest sees the build directory, but not this one.
	cp faulty "$BUILD/fixtures/faulty"
	for body in faulty 'false; true' 'run -1 true' 'run ! no_such_command' 'inner() { false; true; }; inner' \
		'faulty 1 || true' 'faulty 1 2 2>/dev/null | cat' 'faulty 1 2 3 & wait'; do
		printf '%s\n' "@test '$body' {" "$body" '}'
	done >ways.bats
	printf '%s\n' 'setup_file() { false; true; }' '@test "after a bad setup" {' true '}' >setup.bats
	run -1 "$PROJECT/tests/vm/run" -k k73 ways.bats setup.bats
	assert_contains "$output" "ok - k73 ways: faulty ("
	assert_equal "$(grep -c '^ok ' <<<"$output") $(grep -c '^not ok - k73 [a-z]*: ' <<<"$output")" "2 8"
	assert_matches "$output" 'detected memory leaks.*ubsan_handle_add_overflow.*heap-use-after-free'
}
