#!/usr/bin/env bats
# kernels: k612

export BATS_TEST_TIMEOUT=900

# The memory that is the process's own, in KiB.
private_memory() {
	awk '$1 == "RssAnon:" { print $2 }' "/proc/$1/status"
}

churn() {
	for mode in fork dir pipe socket mmap; do
		command load $mode 3 4 >/dev/null
	done
}

@test "export's memory and series stay flat under changing load, through renewals of its tables" {
	local pid early late series

	hide_debug_files
	lprobe export --textfile m.prom --interval 200ms --limit 10 --renew 30s -v 2>log &
	pid=$!
	wait_until 60 test -e m.prom
	churn
	churn
	early=$(private_memory $pid)
	for _ in 1 2 3 4 5 6; do churn; done
	late=$(private_memory $pid)
	kill $pid
	wait $pid
	echo "$early KiB, then $late KiB; $(grep -c 'have been emptied' log) renewals"
	grep -q 'have been emptied' log
	((late > 0 && late <= early + early / 4))
	series=$(grep -c '^lprobe_lock_waits_total' m.prom)
	((series <= 11))
}
