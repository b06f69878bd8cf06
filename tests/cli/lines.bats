#!/usr/bin/env bats
# A line's probe gets one hit for each run of the line, or lists the places that it is not sure of.

load common
load lines

# assert_runs_counted PROGRAM: for each line of flow.c, against the count that the program prints.
assert_runs_counted() {
	local line runs checked=0

	"./$1" >expected
	while read -r line runs; do
		((line)) || continue
		assert_hits "$runs" "$1" "flow.c:$line"
		((++checked))
	done <expected
	assert_equal "$checked" "$(sed -n '/^static volatile/,$p' "$PROJECT/tests/fixtures/lines/flow.c" | grep -c COUNT)"
}

# assert_never_wrong COUNT PROGRAM SPEC REASON: too few hits come with the reason among the skipped.
assert_never_wrong() {
	local got

	if got=$(hits "$2" "$3" 2>said); then
		((got < $1)) || fail "$3: $got hits for $1 runs, and a doubt was expected" || return
		assert_contains "$(jq -r '.skipped[].reason' plan.json)" "$4"
	else
		assert_contains "$(<said)" "$4"
	fi
}

@test "threaded, unrolled, peeled and inlined lines get one hit a run" {
	for build in 'gcc -O0' 'gcc -O2' 'gcc -O3' 'gcc -O2 -gno-statement-frontiers' 'gcc -Os -gdwarf64' \
		'clang-19 -O0' 'clang-19 -O2' 'clang-19 -Os -gdwarf-4'; do
		echo "$build"
		$build -g -o flow "$PROJECT/tests/fixtures/lines/flow.c"
		assert_runs_counted flow
	done
}

@test "a statement without code that ends where paths join is refused, and not listed" {
	cat >a.c <<-'EOF'
		volatile int sink;
		__attribute__((noinline)) int f(int n)
		{
			if (n & 1) {
				sink = 1;
				n = n; /* before the join */
			}
			sink = 2; /* after it */
			return n;
		}
		int main(int n, char **) { f(n); f(n + 1); return 0; }
	EOF
	gcc -O2 -g -fno-reorder-blocks a.c
	run -1 lprobe add -n -x ./a.out "$(marked a.c 'before the join')"
	assert_contains "$output" "paths that may not run it join at that address"
	assert_hits 2 a.out "$(marked a.c 'after it')"
	lprobe lines --json -x ./a.out f >lines.json
	assert_json lines.json '[.lines[] | select(.line == 5 or .line == 6 or .line == 8) | .probeable] == [true, false, true]'
}

@test "a vectorised loop is skipped, as one turn of it runs a line several times" {
	cat >a.c <<-'EOF'
		int numbers[1003];
		__attribute__((noinline)) long sum(const int *each, int count)
		{
			long total = 0;
			for (int i = 0; i < count; i++)
				total += each[i]; /* here */
			return total;
		}
		int main(int n, char **words) { numbers[n] = 0; return sum(numbers, 1002 + n); }
	EOF
	for compiler in gcc clang-19; do
		$compiler -O3 -g a.c
		assert_never_wrong 1003 a.out "$(marked a.c here)" "may be vectorised"
	done
}

@test "a value that clang computes only where it is needed is not taken for its line" {
	cat >a.c <<-'EOF'
		volatile int sink;
		__attribute__((noinline)) void f(int n)
		{
			int cube = n * n * n; /* here */
			if (n & 1)
				sink = cube;
		}
		int main(int n, char **words) { f(n); f(n + 1); return 0; }
	EOF
	clang-19 -O2 -g a.c
	assert_never_wrong 2 a.out "$(marked a.c here)" "moved that across a test"
}

@test "a line is found in a function that LTO inlined into another file's" {
	cat >count.c <<-'EOF'
		volatile int sink;
		void count(int n)
		{
			sink = 1;
			sink = n; /* here */
		}
	EOF
	echo 'void count(int); int main(int n, char **words) { count(n); count(n + 2); }' >main.c
	for build in 'gcc -flto' 'clang-19 -flto -fuse-ld=lld' 'clang-19 -flto=thin -fuse-ld=lld -rdynamic'; do
		$build -O2 -g main.c count.c
		assert_hits 2 a.out "$(marked count.c here)"
		assert_hits 2 a.out count:3
		assert_hits 2 a.out count.c:2
	done
}

@test "a header's line is found after dwz has moved its function" {
	cat >mix.h <<-'EOF'
		extern volatile int sink;
		static inline void mix(int left, int right)
		{
			int sum = left + right, product = left * right;
			sink = sum; /* here */
			sink = product;
		}
	EOF
	for name in a b c; do
		printf '#include "mix.h"\nvoid %s(int n) { mix(n, 5); }\n' $name >$name.c
	done
	echo 'volatile int sink; void a(int), b(int), c(int); int main(void) { a(1); b(2); c(3); c(4); }' >main.c
	gcc -O2 -g -o alone ./*.c
	cp alone one && cp alone two
	dwz alone
	dwz -m shared.debug one two
	for program in alone one; do
		for spec in "$(marked mix.h here)" mix:3 mix.h:2; do
			assert_hits 4 $program "$spec"
			assert_json plan.json 'all(.probes[]; .file == "mix.h")'
		done
		assert_hits 4 $program "$(marked mix.h here) left"
	done
}

@test "lines in, around and after a lambda belong to their own functions" {
	cat >a.cc <<-'EOF'
		volatile int sink;
		int main(int outer, char **)
		{
			auto twice = [](int inner) {
				sink = inner; /* inside */
			};
			twice(outer);
			twice(outer + 1);
			sink = outer; /* after */
		}
	EOF
	for build in g++ 'g++ -O2' clang++-19 'clang++-19 -O2'; do
		$build -g a.cc
		assert_hits 2 a.out "$(marked a.cc inside)"
		assert_json plan.json 'all(.probes[]; .function == "operator()")'
		assert_hits 2 a.out main:3
		assert_hits 1 a.out main:7
		assert_hits 1 a.out "$(marked a.cc after) outer"
		assert_json plan.json '.probes[0].function == "main" and .unreadable == []'
	done
}

@test "code that a linker discarded gives no line, inlined copy or frame to live code" {
	cat >a.c <<-'EOF'
		#define FILL(size) __asm__ volatile(".fill " #size ", 1, 0x90")
		volatile int sink;
		static inline void put(int n)
		{
			sink = n; /* shared */
		}
		void dead(void)
		{
			FILL(7000);
			put(1);
			sink = 2; /* dead */
		}
		int main(void)
		{
			FILL(12000);
			put(3);
		}
	EOF
	for compiler in gcc 'gcc -gdwarf-4' clang-19; do
		for linker in bfd gold lld mold 'lld -Wl,-z,dead-reloc-in-nonalloc=.debug_*=0xffffffffffffffff'; do
			echo "$compiler $linker"
			# shellcheck disable=SC2086 # the words are flags
			$compiler -O2 -g -ffunction-sections -Wl,--gc-sections -fuse-ld=$linker a.c
			assert_hits 1 a.out put
			assert_hits 1 a.out "$(marked a.c shared)"
			run -1 lprobe add -n -x ./a.out "$(marked a.c dead)"
			assert_contains "$output" "has no code"
		done
	done
}

@test "a whole discarded section's later functions are not taken for live ones" {
	cat >dead.c <<-'EOF'
		#include "put.h"
		void first(void) { __asm__ volatile(".fill 5000, 1, 0x90"); }
		void second(void)
		{
			put(1);
			sink = 2; /* dead */
		}
	EOF
	echo 'extern volatile int sink; static inline void put(int n) { sink = n; }' >put.h
	printf '#include "put.h"\nvolatile int sink;\nint main(void) { __asm__ volatile(".fill 9000, 1, 0x90"); put(3); }\n' >a.c
	for compiler in gcc clang-19; do
		$compiler -O2 -g -Wl,--gc-sections -fuse-ld=gold dead.c a.c
		assert_hits 1 a.out put
		run -1 lprobe add -n -x ./a.out "$(marked dead.c dead)"
		lprobe add -n --json -x ./a.out main+6000 >plan.json
		assert_json plan.json '.probes[0] | .file == "a.c" and .line == 3'
	done
}

@test "a module's debug file, which has no code, serves only for a line with one mark" {
	cat >m.c <<-'EOF'
		volatile int level, faults;
		int serve(int request)
		{
			int odd = request % 5 == 0;
			if (odd)
				faults++; /* once */
			level = request; /* twice */
			return odd ? faults * 3 : 0;
		}
	EOF
	gcc -O2 -g -fno-pie -c -o m.ko m.c
	lprobe add -n --json -m ./m.ko "$(marked m.c twice)" >plan.json
	assert_json plan.json ".probes | length == $(objdump -r -j .text m.ko | grep -c level) and length > 1"
	objcopy --only-keep-debug m.ko m.ko.debug
	rm m.ko
	run -1 lprobe add -n -m ./m.ko.debug "$(marked m.c twice)"
	assert_contains "$output" "give the file that is loaded"
	assert_contains "$(lprobe add -n -m ./m.ko.debug "$(marked m.c once)")" "1 place"
}

@test "lines are found in a sequence whose first row is not at its function's start" {
	cat >a.s <<-'EOF'
		.file 1 "a.s"
		.globl main
		.type main, @function
		main: nop
		.loc 1 40
		xorl %eax, %eax
		ret
		.size main, . - main
	EOF
	gcc -Wa,-g -Wl,-z,noexecstack a.s
	lprobe add -n --json -x ./a.out main+1 >plan.json
	assert_json plan.json '.probes[0].line == 40'
}
