#!/usr/bin/env bats
# What `make install` puts in place. tests/vm/installed.bats runs the package in a guest.
load common

setup_file() {
	export STAGE="$BATS_FILE_TMPDIR/a stage"
	MAKEFLAGS='' make -C "$PROJECT" -o "$BUILD/lprobe" BUILD="$BUILD" install DESTDIR="$STAGE" PREFIX=/opt/lp
}

# complete_line WORD...: what bash would offer for the last word.
complete_line() {
	bash -c '. "$1"; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _lprobe; echo "${COMPREPLY[*]}"' \
		- "$STAGE/opt/lp/share/bash-completion/completions/lprobe" "$@"
}

@test "the man page has every command and option that --help has, and no roff warning" {
	local command commands option options page

	page=$(MANWIDTH=200 man --warnings -l "$STAGE/opt/lp/share/man/man1/lprobe.1" 2>warnings)
	assert_equal "$(cat warnings)" ""
	commands=$(lprobe --help | sed -n 's/^  \([a-z]*\)  .*/\1/p')
	assert_contains "$commands" contention
	for command in $commands; do
		assert_contains "$page" "   lprobe $command"$'\n'
		lprobe "$command" --help >help
		grep -q '^Examples:' help
		options+=" $(grep -oE '^  (-., |    )--[a-z-]+' help | cut -c 7-)"
	done
	assert_contains "$options" --duration
	for option in $options; do
		assert_contains "$page" "$option"
	done
	assert_contains "$page" "--fail-over PERCENT"
}

@test "completion offers commands, options, their choices, files and a file's functions" {
	touch night.json
	assert_equal "$(complete_line lprobe rep)" report
	assert_equal "$(complete_line lprobe diff --fai)" --fail-over
	assert_equal "$(complete_line lprobe report --by c)" "caller cause cgroup"
	assert_equal "$(complete_line lprobe count --by c)" caller
	assert_equal "$(complete_line lprobe trace --sl) $(complete_line lprobe top --chi)" "--slower --children"
	assert_equal "$(complete_line lprobe report --format = ht)" html
	assert_equal "$(complete_line lprobe report --by lock nig)" night.json
	gcc -O2 -DMODULE -c -o sample.ko "$PROJECT/tests/fuzz/samples/program.c"
	assert_equal "$(complete_line lprobe add -m ./sample.ko wor)" work
}

@test "the unit names the installed program, and uninstall leaves no file" {
	cp -r "$STAGE" copy
	grep -q '^ExecStart=/opt/lp/bin/lprobe export ' copy/opt/lp/lib/systemd/system/lprobe-export.service
	assert_matches "$(copy/opt/lp/bin/lprobe --version)" '^lprobe [0-9]+\.[0-9]+\.[0-9]+$'
	MAKEFLAGS='' make -C "$PROJECT" uninstall DESTDIR="$PWD/copy" PREFIX=/opt/lp
	assert_equal "$(find copy -type f)" ""
}
