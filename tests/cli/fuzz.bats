#!/usr/bin/env bats
load common

@test "every fuzz target takes its seeds, and each input that once broke it, without a fault" {
	local source target

	for source in "$PROJECT"/tests/fuzz/*.c; do
		target=$(basename "$source" .c)
		[ "$target" != replay ] || continue
		mkdir "$target"
		cp -r "$PROJECT/tests/fuzz/inputs/$target/." "$target"
		[ ! -x "${source%.c}.seeds" ] || "${source%.c}.seeds" "$target"
		run -0 timeout 120 "$BUILD/replay/$target" "$target"/*
	done
}
