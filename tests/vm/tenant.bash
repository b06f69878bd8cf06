# shellcheck shell=bash
# Runs tests/fixtures/user/tenant.c, which makes 5 calls of visit() and 5 waits for `door`.

export TENANT=$BUILD/fixtures/user/tenant
# Lets the tenant work, and keeps what it then says in the file `account`. It stays alive.
export GO='echo >&7; head -n 1 <&8 >account'

# start_tenant COMMAND...: sets $tenant to its pid, and $thread to the id of the thread that works.
start_tenant() {
	rm -f go said
	mkfifo go said
	"$@" wait <go >said &
	export tenant=$! thread
	exec 7>go 8<said
	read -r _ thread <&8
}

# traced_visits TARGET_OPTION...: the tenant works, and `trace` must see all its calls.
traced_visits() {
	lprobe trace --json "$@" visit -- sh -c "$GO" >hits
	assert_json hits -s 'length == 5'
}
