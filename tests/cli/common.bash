# shellcheck shell=bash
# `load common` at the top of a test on the host. `lprobe` is then the build with sanitizers, and
# each test starts in an empty folder.
bats_require_minimum_version 1.5.0
PROJECT=$(realpath "$BATS_TEST_DIRNAME/../..")
BUILD=$(cd "$PROJECT" && realpath "${BUILD:-build}")
PATH=$BUILD/san:$BUILD/fixtures:$PATH
# shellcheck source=tests/helpers.bash
. "$PROJECT/tests/helpers.bash"
# shellcheck source=tests/sanitizers.bash
. "$PROJECT/tests/sanitizers.bash"
watch_sanitizers "$BATS_RUN_TMPDIR/sanitizers"

teardown_file() {
	assert_no_sanitizer_report
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
}

# kernel_tree KERNEL: prints the folder that holds that kernel's files, fetching it if need be.
kernel_tree() (
	# shellcheck source=tests/vm/cache.sh
	. "$PROJECT/tests/vm/cache.sh"
	"$PROJECT/tests/vm/fetch" "$1" && echo "$LAB/$1"
)
