# shellcheck shell=bash
# For the programs of tests/fixtures/values, which print what a probe must read in them.

VALUES=$BUILD/fixtures/values

# builds_of PROGRAM
builds_of() {
	find "$VALUES" -name "$1-*" -type f -executable | sort | grep .
}

# file_of PROGRAM POINT: the file that has the point.
file_of() {
	if [ "$2" = from_library ]; then echo "$VALUES/libglobals.so"; else echo "$1"; fi
}
