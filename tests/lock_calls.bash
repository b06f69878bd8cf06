# shellcheck shell=bash
# Two lists of a module's lock and unlock calls, as sorted "SYMBOL+OFFSET CALLEE" lines.

# calls_by_objdump FILE.ko: from its relocations, without the init code.
calls_by_objdump() {
	objdump -dr --no-show-raw-insn "$1" | awk '
		function number(hex,  i, n) {
			for (i = 1; i <= length(hex); i++)
				n = n * 16 + index("0123456789abcdef", substr(hex, i, 1)) - 1
			return n
		}
		/^Disassembly of section/ { init = $4 ~ /^\.init/ }
		/^[0-9a-f]+ <.*>:$/ { start = number($1); symbol = substr($2, 2, length($2) - 3) }
		$2 == "R_X86_64_PLT32" && !init &&
		$3 ~ /^(_raw_(spin|read|write)_(try|un)?lock|mutex_(try|un)?lock|(down|up|downgrade)_(read|write))/ {
			sub(/-0x4$/, "", $3)
			print symbol "+" number(substr($1, 1, length($1) - 1)) - 1 - start, $3
		}' | sort
}

# calls_by_lprobe: from the JSON of `add --locks`, on standard input.
calls_by_lprobe() {
	jq -r '.probes[] | select(.call) | "\(.symbol)+\(.offset) \(.call)"' | sort
}
