#!/usr/bin/env bats
# Locks named from code alone, which needs no kernel.
load common

# check_random_program COMPILER FLAG...: no name is wrong, and at least 9 in 10 locks have one.
check_random_program() {
	awk -v seed="${SEED:-1}" -v key=key -f "$PROJECT/tests/fixtures/random-lockers.awk" >lockers.c
	echo 'void mutex_lock(void) {} void busy(void) {} void keep(void) {} int main(void) {}' >rest.c
	"$@" -g -o program lockers.c rest.c
	name_calls program 'locker_*' >names
	run -0 awk 'NR == FNR { key[$1] = $2; next }
		{ sub(/[.+].*/, "", $1); wanted += key[$1] != "?" }
		$2 != "?" && $2 != key[$1] { print $1 " is " key[$1] ", not " $2; wrong++ }
		$2 != "?" { named++ }
		END { print named " of " wanted " named"; exit wrong || named < 100 || named < 0.9 * wanted }' key names
}

@test "locks in random code from gcc -O2 get their own names" {
	check_random_program gcc -O2 -fno-ipa-icf
}

@test "locks in random code from gcc -O0 get their own names" {
	check_random_program gcc -O0
}

@test "locks in random code from gcc -Os, with DWARF 4 and fixed addresses, get their own names" {
	check_random_program gcc -Os -fno-ipa-icf -gdwarf-4 -fno-pie -no-pie
}

@test "locks in random code from clang -O2 get their own names" {
	check_random_program clang-19 -O2
}

@test "in a real kernel, BTF alone gives the names that DWARF gives" {
	vmlinux=("$(kernel_tree k612)"/usr/lib/debug/boot/vmlinux-*)
	objcopy --strip-debug "${vmlinux[0]}" stripped
	name_calls "${vmlinux[0]}" 'd*' >with
	name_calls stripped 'd*' >without
	# BTF has no types for variables, and may know only an inner struct: compare the last members.
	run -0 awk 'function last(name) { sub(/.*\./, "", name); return name }
		NR == FNR { with[$1] = $2; next }
		$2 !~ /\./ || with[$1] == "?" { next }
		{ both++ }
		last($2) != last(with[$1]) { print $1 ": " with[$1] " or " $2; wrong++ }
		END { print both " named by both"; exit wrong || both < 300 }' with without
}
