# shellcheck shell=bash
# Sourced after tools/setup.sh by the scripts that repack the release's tarball.

# read_tarball_name TARBALL: sets `version` and `machine` from the tarball's top folder.
# shellcheck disable=SC2034 # the caller uses them
read_tarball_name() {
	local listing
	listing=$(tar -tf "$1") || die "cannot read the tarball $1"
	[[ ${listing%%/*} =~ ^kprof-([0-9.]+)-linux-(x86_64|aarch64)$ ]] ||
		die "$1 is not a tarball that tools/packaging/build made"
	version=${BASH_REMATCH[1]}
	machine=${BASH_REMATCH[2]}
}
