#!/bin/bash
# In a guest whose clock counts instructions: what a declared wait adds, probes' traps included.
set -euo pipefail
programs=$BUILD/fixtures/declared
run="$programs/porter meter; $programs/bank meter"

sh -c "$run" >/tmp/alone
lprobe contention --user --type declared,go-mutex -x "$programs/porter" --wait 'pass_call line:string' \
	--wait '%porter:queued..%porter:served arg1:string' -- sh -c "($run) >/tmp/measured" | grep -A9 ^SHARE
paste /tmp/alone /tmp/measured | awk '{ printf "%-10s %6d instructions\n", $1, $4 - $2 }'
