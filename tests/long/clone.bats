#!/usr/bin/env bats
# shellcheck disable=SC2016 # the guest expands it
load ../cli/common
load ../journey

@test "built from a clone of the last commit and installed, lprobe does the main job on 7.3" {
	git clone -q "file://$PROJECT" clone
	mkdir guest
	env -u BUILD -u MAKEFLAGS make -C clone -j"$(nproc)" install DESTDIR="$PWD/guest/stage" >/dev/null
	rm -rf clone
	main_job k73 "$PWD/guest" 'cp -r stage/usr/local /usr && PATH=/usr/local/bin:$PATH && hash -r'
	assert_main_job guest /usr/local/bin/lprobe
	lprobe report guest/recording.json | diff - guest/live.txt
}
