#!/usr/bin/env bats
# kernels: k61 k73
# shellcheck disable=SC2016,SC2154 # jq's variables; start_waiting sets it

load ../user
load ../futexes

JAVA=(java -Xmx64m -XX:+UseSerialGC -cp "$USER")
# In its own pid and mount namespaces, with a /tmp that lprobe does not have.
CONTAINER=(unshare -fpm --mount-proc sh -c 'mount -t tmpfs none /tmp; exec "$@"' -)

setup_file() {
	hide_debug_files
}

# shows_java_lock METHOD MODE TYPE TEXT: TEXT is on the line that waits.
shows_java_lock() {
	shows "lock_in(\"^Depot.$1$\") | (.wait_ns | near(20; said(\"java\"; \"$2\"))) and .type == \"$3\" and
		.name == \"lock in Depot.$1\" and .callers[0].line == $(waiting_line Depot.java "$4") and
		.holders[0].comm == \"$2\""
}

shows_java() {
	shows_java_lock load monitor monitor synchronized
	shows_java_lock unload reentrant futex crane.lock
	shows_java_lock audit write futex books.lock
	shows '([.locks[] | select(.user).name][:3] | all(startswith("lock in Depot."))) and
		none(.locks[]; .object == "libjvm.so" and (.name | startswith("lock in") | not)) and
		none(.locks[].tasks[]; (.comm | startswith("idle")) and .wait_ns > 1e9)'
	shows 'others_in("java"; "Semaphore") > 0'
}

@test "a JVM that is running has its monitors, locks, causes and deadlocks, in interpreted methods" {
	start_waiting "${JAVA[@]}" -Xint Depot 30 30 wait monitor reentrant write deadlock wait
	measure_programs -- sh -c 'echo >&7; head -n 4 <&8 | grep mode >accounts; sleep 5'
	kill "$waiting"
	shows_java
	shows 'lock_in("^Depot.load$").causes[0] | .comm == "monitor" and .state == "sleeping"'
	shows 'lock_in("^Depot.unload$").causes[0] | .comm == "reentrant" and .state == "sleeping"'
	shows '[.deadlocks[].tasks | map(.comm) | sort] == [["east", "west"]]'
}

@test "so has one that starts in a container, in compiled and inlined methods" {
	measure_programs -- "${CONTAINER[@]}" sh -c '"$@" >&5' - "${JAVA[@]}" -Xcomp -XX:TieredStopAtLevel=1 \
		-XX:CompileCommand=quiet '-XX:CompileCommand=compileonly,Depot::*' \
		'-XX:CompileCommand=inline,Depot::unload' Depot 30 30 monitor reentrant write 5>accounts
	shows_java
	shows '.frames as $frames | lock_in("^Depot.unload$").paths[0].stack[:2] | map($frames[.]) |
		.[0].inlined and .[1].function == "Depot.step"'
}

@test "a Python in a container has its locks and its GIL" {
	measure_programs -- "${CONTAINER[@]}" sh -c 'exec >&5
		python3 $PANTRY lock 30; python3 $PANTRY rlock 30; python3 $PANTRY gil 300 0' 5>accounts
	shows_python
}
