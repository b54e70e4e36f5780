# shellcheck shell=bash
# Sourced by tests/cluster/run. Makes what takes long and seldom changes, outside the source tree.
# Each part is marked as whole only at its end, so an interrupted run makes it again.

cache=$(realpath -m "${KPROF_CLUSTER_CACHE:-/var/tmp/kprof-cluster}")
old_release=ff4d688
node_packages=(
	slurmctld slurmd slurm-client munge containerd runc buildah rpm iproute2 procps curl
	libuv1 libsqlite3-0 libzstd1 libxxhash0 libyajl2 libinih1 libprotobuf-c1 libncursesw6
	libpapi7.0 libmicrohttpd12 libcurl4
)
conda_packages=(
	kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd apptainer
	kubernetes-helm
)

is_cached() {
	[[ -f $cache/$1.made && $(<"$cache/$1.made") == "${*:2}" ]]
}

mark_cached() {
	echo "${*:2}" >"$cache/$1.made"
}

# `debian` is a bare root, which also serves as the jobs' container. `node` adds the servers.
cache_roots() {
	if ! is_cached debian bookworm; then
		rm -rf "$cache/debian" "$cache/node.made"
		mkdir -p "$cache"
		debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus bookworm "$cache/debian" >&2
		rm -f "$cache"/debian/var/cache/apt/archives/*.deb
		mark_cached debian bookworm
	fi
	is_cached node "${node_packages[@]}" && return
	[[ -d $cache/node ]] || { cp -aT "$cache/debian" "$cache/node.new" && mv "$cache"/node{.new,}; }
	# This still has the machine's network, on which the packages must start no server.
	printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$cache/node/usr/sbin/policy-rc.d"
	DEBIAN_FRONTEND=noninteractive unshare --mount --pid --kill-child --root="$cache/node" sh -ec '
		mount -t proc none /proc
		apt-get -q update
		apt-get -q -y -o Dpkg::Options::=--force-unsafe-io --no-install-recommends install "$@"
		apt-get clean
		systemctl disable slurmctld slurmd munge containerd' sh "${node_packages[@]}" >&2
	rm "$cache/node/usr/sbin/policy-rc.d"
	mark_cached node "${node_packages[@]}"
}

cache_programs() {
	is_cached programs "${conda_packages[@]}" && return
	command -v micromamba >/dev/null || die "install micromamba, for Kubernetes and Apptainer"
	rm -rf "$cache/programs"
	micromamba create -q -y -p "$cache/programs" -c conda-forge "${conda_packages[@]}" >&2
	mark_cached programs "${conda_packages[@]}"
}

# The .deb of 0.1.0, built from that release's own sources.
cache_old_release() {
	is_cached 0.1.0 "$old_release" && return
	local sources=$cache/0.1.0/sources
	rm -rf "$cache/0.1.0"
	mkdir -p "$sources"
	# shellcheck disable=SC2154 # tools/setup.sh sets it
	git -C "$root" archive "$old_release" | tar -x -C "$sources"
	cmake -S "$sources" -B "$sources/build" -G Ninja --log-level=NOTICE -DBUILD_TESTING=OFF >&2
	cmake --build "$sources/build" >&2
	cpack --config "$sources/build/CPackConfig.cmake" -B "$cache/0.1.0" >&2
	rm -r "$sources" "$cache/0.1.0/_CPack_Packages"
	mark_cached 0.1.0 "$old_release"
}
