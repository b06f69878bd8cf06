# shellcheck shell=bash
# The cache of kernels and tools that the guest scripts share, filled from Debian's packages.
# Nothing here needs root or installs anything, and several runs may use the cache at once.

LAB=${LPROBE_LAB:-${XDG_CACHE_HOME:-$HOME/.cache}/lprobe-lab}
PATH=$PATH:/usr/sbin:/sbin

die() {
	echo "${0##*/}: $*" >&2
	exit 2
}

# locked NAME COMMAND...: runs the command while no other run holds NAME.
locked() {
	mkdir -p "$LAB/locks"
	(
		flock 9
		"${@:2}"
	) 9>"$LAB/locks/$1"
}

# The Debian mirror that this machine's apt uses, unless DEBIAN_MIRROR names another.
debian_mirror() {
	local mirror=${DEBIAN_MIRROR:-}

	[ -n "$mirror" ] || mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
		awk '$1 ~ /^(bookworm|trixie|stable|oldstable)$/ && !found++ { print $2 }')
	[ -n "$mirror" ] || die "apt has no Debian mirror; set DEBIAN_MIRROR to the address of one"
	echo "$mirror"
}

apt_update_once() {
	local suite=$1 state=$LAB/apt/$1 mirror

	# A day-old index may name packages that the mirror has since dropped.
	[ -z "$(find "$state/updated" -mmin -720 2>/dev/null)" ] || return 0
	mirror=$(debian_mirror) || return
	mkdir -p "$state"/{lists/partial,cache/archives/partial}
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$state/list"
	if [ "$suite" = bookworm ]; then # its security updates carry the newest kernels
		apt-get indextargets --no-release-info --format 'deb $(REPO_URI) $(RELEASE) main' |
			awk '$3 == "bookworm-security" && !found++' >>"$state/list"
	fi
	apt-get "${@:2}" -qq update >&2 && touch "$state/updated"
}

# apt_in SUITE COMMAND ARGS...: apt-get or apt-cache on a suite, with state of its own.
apt_in() {
	local suite=$1 command=$2 state=$LAB/apt/$1
	local options=(-o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state/cache"
		-o Dir::Cache::pkgcache=pkgcache.bin -o Dir::Etc::SourceList="$state/list"
		-o Dir::Etc::SourceParts=- -o Acquire::Check-Valid-Until=false -o Acquire::Languages=none
		-o Acquire::Retries=5 -o APT::Sandbox::User="$(id -un)")

	locked "apt-$suite" apt_update_once "$suite" "${options[@]}" || return
	"$command" "${options[@]}" "${@:3}"
}

download_once() {
	local suite=$1 package=$2 partial=$LAB/debs/partial/$2

	! compgen -G "$LAB/debs/${package}_*.deb" >/dev/null || return 0
	echo "  FETCH   $package" >&2
	rm -rf "$partial"
	mkdir -p "$partial"
	(cd "$partial" && apt_in "$suite" apt-get -qq download "$package") ||
		die "cannot download $package from Debian's $suite"
	mv "$partial"/*.deb "$LAB/debs"
	rmdir "$partial"
}

# unpack DIRECTORY SUITE PACKAGE...
unpack() {
	local into=$1 suite=$2 package debs

	mkdir -p "$into"
	for package in "${@:3}"; do
		locked "deb-$package" download_once "$suite" "$package"
		debs=("$LAB/debs/${package}"_*.deb)
		dpkg-deb -x "${debs[-1]}" "$into"
	done
}

# release_of KERNEL: what `uname -r` prints in that guest.
release_of() {
	local folders=("$LAB/$1"/lib/modules/*)

	echo "${folders[-1]##*/}"
}
