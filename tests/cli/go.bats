#!/usr/bin/env bats
# shellcheck disable=SC2016 # jq's variables
load common

BANK=$BUILD/fixtures/declared/bank

places() {
	lprobe add -n --json -x "$@" | jq -c '[.probes[] | [.symbol, .file_offset, .file, .line]] | sort'
}

@test "a stripped Go program has the functions that nm gave, at the lines that its DWARF gave" {
	assert_same "$(lprobe funcs -x "$BANK-stripped" 'main.*' | cut -d' ' -f1 | sort)" \
		"$(nm "$BANK" | awk '$2 == "T" && $3 ~ /^main\./ { print $3 }' | sort)"
	for spec in main.deposit main.deposit:4 "bank.go:$(sed -n '/the line of queue/=' "$PROJECT/tests/fixtures/declared/bank.go")"; do
		assert_same "$(places "$BANK-stripped" "$spec")" "$(places "$BANK" "$spec")"
	done
}

@test "in Go, \$argN is where the DWARF has that word of the parameters" {
	arguments() { lprobe add -n --json -x "$@" | jq -r '.probes[0].definition | split(" ")[2:]'; }

	assert_same "$(arguments "$BANK-stripped" 'main.queue a=$arg2:s64 b=$arg4:s64')" \
		"$(arguments "$BANK" 'main.queue a=branch.len b=coins.len')"
}
