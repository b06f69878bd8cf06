# What must hold for the recording of user-locks.bats. jq starts slowly in a guest, so one run
# checks it all, and prints a line for each: its name, whether it holds, and what was seen.
include "strict";

def check($name; seen; holds): [seen?] | "\($name) \(try (.[0] | holds) catch false) \(tojson)";
def summary: { type, named_by, wait_ns, callers, holders };

(.locks | map({ (.name): summary }) | add) as $row |
check("global"; $row["cache.shards[3].lock"];
	.type == "pthread-mutex" and .named_by == "symbol" and
	(.callers | all(.function == "update_shard" and .line == $line)) and
	(.holders | map(select(.comm)) | .[0].function == "update_shard" and
		all(.pid == $fight[0].pid and (.comm == "left" or .comm == "right"))) and
	.wait_ns > $fight[0].global / 4 and .wait_ns <= $fight[0].global),
# Whatever allocates may come to wait for malloc's lock.
check("idle"; [.locks[] | select(.user and .name != "lock in malloc") | .name, .callers[].function | values];
	length > 0 and all(test("idle|fighter|main$|alone|BELL|QUIET|shards.[01]") | not)),
check("heap"; { lock: $row["account.guard"], scope: .probes[0] };
	.lock.named_by == "site" and .lock.callers[0].function == "deposit" and .scope.calls == 30 and
	.scope.wait_ns >= .lock.wait_ns and .scope.time_ns > .scope.wait_ns),
check("kinds"; [$row | .catalog_lock, .timed_lock, .inheriting_lock | .type, .callers[0].function];
	. == ["pthread-rwlock", "rwlock", "pthread-mutex", "timed", "pthread-mutex", "inheriting"]),
check("malloc"; $row["lock in malloc"]; .callers | any(.function == "allocating")),
check("library"; [.locks[] | select(.user).callers[] | [.function, .object]]; any(.[1] == "libc.so.6")),
check("c++"; [$row["Stock.mutex", "shop::prices"].callers[0].function]; . == ["shop::Stock::take", "shop::reprice"]),
check("rust"; $row["crab::LEDGER"].callers[0].function; . == "crab::book"),
check("static"; $row[if env.ON_ARM64 then "cache+0xb8" else "cache+0xa0" end]; .callers | all(.function == "update_shard")),
check("stuck"; [.stuck[] | select(.lock == "forgotten_lock") | .holder.tid]; . == [$stuck, $stuck]),
check("kernel"; $row["mm_struct.mmap_lock"]; .wait_ns > 0)
