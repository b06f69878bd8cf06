#!/bin/bash
# guest.sh FOLDER...: in a guest, runs each folder's program or module under the probes in its
# `specs`, and leaves in $OUT what lprobe saw and what the code itself recorded.
set -u

# Every probe's removal waits for a grace period.
echo 1 >/sys/kernel/rcu_expedited
for folder; do
	name=$OUT/${folder##*/}
	mapfile -t specs <"$folder/specs"
	if [ -e "$folder/built/oracle.ko" ]; then
		insmod "$folder/built/oracle.ko"
		target=(-m "$folder/built/oracle.ko") command='cat /proc/oracle'
	else
		target=(-x "$folder/program") command=$folder/program
	fi
	lprobe trace --json --buffer 16384 "${target[@]}" "${specs[@]}" -- \
		sh -c "$command >/tmp/records" >/tmp/hits 2>/tmp/said
	echo $? >"$name.status"
	for file in records hits said; do
		mv "/tmp/$file" "$name.$file"
	done
	[ ! -d /sys/module/oracle ] || rmmod oracle
done
