# shellcheck shell=bash
# What a guest test can ask of its machine. The harness undoes the first two when the test ends,
# or the file, if setup_file asked.

export TRACEFS=/sys/kernel/tracing

# By processor: a kernel function's first offset past ftrace's hook, a function that takes no probe,
# the start of a system call's function, and the register of a first argument.
if [ "$HOSTTYPE" = aarch64 ]; then
	export PAST_HOOK=8 BLACKLISTED=do_mem_abort SYSCALL=__arm64_sys_ FIRST_REGISTER=%x0 ON_ARM64=1
else
	export PAST_HOOK=5 BLACKLISTED=do_int3 SYSCALL=__x64_sys_ FIRST_REGISTER=%di
fi

# skip_on_arm64 REASON
skip_on_arm64() {
	[ -z "${ON_ARM64:-}" ] || skip "on arm64, $1"
}

hide_debug_files() {
	[ -e /usr/lib/debug/.hidden ] && return
	/bin/busybox mount -t tmpfs none /usr/lib/debug && : >/usr/lib/debug/.hidden
}

show_debug_files() {
	[ ! -e /usr/lib/debug/.hidden ] || /bin/busybox umount -l /usr/lib/debug
}

# use_cpus COUNT: 1 to 4 CPUs online. Waits on spinlocks need 4.
use_cpus() {
	local cpu online

	for cpu in 1 2 3; do
		[ -e /sys/devices/system/cpu/cpu$cpu/online ] || continue
		read -r online </sys/devices/system/cpu/cpu$cpu/online
		((online == (cpu < $1))) || echo $((cpu < $1)) >/sys/devices/system/cpu/cpu$cpu/online
	done
}

# load_module FOLDER/MODULE [PARAMETER]...: loads what tests/kmod/FOLDER built, unless it is loaded.
# A bare NAME is NAME/NAME.
load_module() {
	local name=${1##*/}

	[ -d "/sys/module/${name//-/_}" ] || insmod "$KMOD/${1%/*}/$name.ko" "${@:2}"
}

# Switches connection tracking on, which `load clash` needs.
start_conntrack() {
	modprobe -a nf_conntrack nf_tables nft_ct
	nft -f - <<-'RULES'
		add table ip load
		add chain ip load out { type filter hook output priority 0; }
		flush chain ip load out
		add rule ip load out ct state new accept
	RULES
}

stop_conntrack() {
	nft delete table ip load
}

# Prints each oops, warning and stall in the kernel's log, after the test during which it came.
kernel_complaints() {
	dmesg | awk '
		/\] test: / { test = $0 }
		/WARNING:|BUG:|Oops|general protection fault|kernel BUG|Kernel panic|UBSAN:|detected (expedited )?stall|blocked for more than/ {
			if (!left) print test
			left = 30
		}
		left { print; left-- }
		END { if (!NR) print "the log cannot be read" }'
}
