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
	local suite=${1%:*} state=$LAB/apt/${1/:/-} mirror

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

# apt_in SUITE[:ARCH] COMMAND ARGS...: apt-get or apt-cache on a suite, as an empty machine would run it.
apt_in() {
	local suite=$1 command=$2 state=$LAB/apt/${1/:/-}
	local options=(-o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state/cache"
		-o Dir::Cache::pkgcache=pkgcache.bin -o Dir::Etc::SourceList="$state/list"
		-o Dir::Etc::SourceParts=- -o Acquire::Check-Valid-Until=false -o Acquire::Languages=none
		-o Acquire::Retries=5 -o APT::Sandbox::User="$(id -un)")

	[[ $suite != *:* ]] || options+=(-o APT::Architecture="${suite#*:}" -o APT::Architectures="${suite#*:}")
	locked "apt-$suite" apt_update_once "$suite" "${options[@]}" || return
	"$command" "${options[@]}" "${@:3}"
}

download_once() {
	local suite=$1 package=$2 folder=$LAB/debs/${1/:/-} partial=$LAB/debs/${1/:/-}/partial/$2

	! compgen -G "$folder/${package}_*.deb" >/dev/null || return 0
	echo "  FETCH   $package" >&2
	rm -rf "$partial"
	mkdir -p "$partial"
	(cd "$partial" && apt_in "$suite" apt-get -qq download "$package") ||
		die "cannot download $package from Debian's $suite"
	mv "$partial"/*.deb "$folder"
	rmdir "$partial"
}

# unpack DIRECTORY SUITE PACKAGE...
unpack() {
	local into=$1 suite=$2 package debs

	mkdir -p "$into"
	for package in "${@:3}"; do
		locked "deb-$package" download_once "$suite" "$package"
		debs=("$LAB/debs/${suite/:/-}/${package}"_*.deb)
		dpkg-deb -x "${debs[-1]}" "$into"
	done
}

# unpack_root DIRECTORY SUITE PACKAGE...: a file system of these and of all that they depend on.
unpack_root() {
	local root=$1 suite=$2 packages name

	mapfile -t packages < <(apt_in "$suite" apt-get -s install --no-install-recommends "${@:3}" |
		awk '$1 == "Inst" { print $2 }')
	((${#packages[@]})) || die "Debian's $suite does not have all of: ${*:3}"
	echo "  FETCH   ${#packages[@]} packages of $suite" >&2
	mkdir -p "$root"/{.debs,usr/{bin,sbin,lib,lib64}}
	ln -s usr/{bin,sbin,lib,lib64} "$root"
	(cd "$root/.debs" && apt_in "$suite" apt-get -qq download "${packages[@]}")
	for name in "$root"/.debs/*.deb; do
		dpkg-deb --fsys-tarfile "$name" | tar -x --keep-directory-symlink --exclude './usr/share/[dl]oc*' -C "$root"
	done
	rm -r "$root/.debs"
	# A linker would follow an absolute link, such as libz.so, out of the root.
	find "$root/usr" -lname '/*' | while read -r name; do
		ln -sfnr "$root$(readlink "$name")" "$name"
	done
}

# arch_of KERNEL: as Debian names it.
arch_of() {
	if [ "$1" = karm ]; then echo arm64; else echo amd64; fi
}

# build_of KERNEL PROJECT: the folder with the programs that this guest can run.
build_of() {
	local build=${BUILD:-$2/build}

	[ "$1" != karm ] || build=${build%/arm64}/arm64
	realpath -m "$build"
}

# release_of KERNEL: what `uname -r` prints in that guest.
release_of() {
	local folders=("$LAB/$1"/lib/modules/*)

	echo "${folders[-1]##*/}"
}
