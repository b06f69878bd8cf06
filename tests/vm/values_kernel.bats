#!/usr/bin/env bats
# A function of the stock kernel whose variables gcc did not track.
# shellcheck disable=SC2016 # $mtu is jq's
# kernels: k612

load probing

teardown() {
	clear_probes
	ip link del ipip1 || true
	ip link del under || true
}

@test "ip_rt_update_pmtu's mtu is the tunnel's, though the prologue has yet to move it" {
	modprobe -a dummy ipip
	ip link add under mtu 1400 up type dummy
	ip address add 10.9.0.1/24 dev under
	ip link add ipip1 up type ipip local 10.9.0.1 remote 10.9.0.2
	ip address add 10.8.0.1/24 dev ipip1
	lprobe trace --json --filter 'comm == "bash"' 'ip_rt_update_pmtu mtu' -- \
		bash -c 'echo >/dev/udp/10.8.0.2/9' >hits.json
	assert_json hits.json -s --argjson mtu "$(</sys/class/net/ipip1/mtu)" 'map(.args.mtu) == [$mtu]'
}
