# shellcheck shell=bash
# Sourced by the scripts that install and build. These are the only lists of packages.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${KPROF_BUILD:-$root/build}")

# shellcheck disable=SC2034 # each script takes the lists that it needs
{
	build_packages=(
		gcc libc6-dev cmake ninja-build pkg-config protobuf-c-compiler libprotobuf-c-dev
		libuv1-dev libsqlite3-dev libzstd-dev zlib1g-dev libxxhash-dev libyajl-dev
		libiberty-dev libinih-dev uthash-dev libsystemd-dev libncurses-dev
		libpapi-dev libmicrohttpd-dev libjs-chart.js libcurl4-openssl-dev
	)
	test_packages=(
		g++ check protobuf-compiler python3-pytest python3-protobuf sqlite3 strace systemd tmux zstd
		patchelf time bindfs libfaketime python3-pip python3-venv zsh groff-base libpfm4-dev
		python3-yaml
	)
	release_packages=(dpkg-dev file patchelf python3-venv)
	rpm_packages=(rpm)
	image_packages=(umoci)
	cluster_packages=(debootstrap systemd-container iproute2 openssl)
	lint_packages=(git clang-format clang-tidy shellcheck)
	fuzz_packages=(clang libclang-rt-dev)
}

say() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
	say "$@"
	exit 1
}

# Prints those of the given packages that are not installed.
missing_packages() {
	command -v dpkg-query >/dev/null || return 0
	local package
	for package; do
		# shellcheck disable=SC2016 # dpkg-query expands it
		[[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *'ok installed'* ]] ||
			echo "$package"
	done
}

install_packages() {
	if ! command -v dpkg-query >/dev/null; then
		say "this is not Debian or Ubuntu, so nothing is installed. Needed are: $*"
		return
	fi
	local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
	mapfile -t missing < <(missing_packages "$@")
	((${#missing[@]})) || return 0
	if [[ $(id -u) != 0 ]]; then
		command -v sudo >/dev/null ||
			die "there is no sudo. Run this as root first: apt-get install ${missing[*]}"
		apt=(sudo "${apt[@]}")
	fi
	say "installing ${missing[*]}"
	# One broken source need not matter: the installation shows whether it does.
	"${apt[@]}" update >&2 || say "apt-get update failed; trying the lists that are here"
	"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2 ||
		die "could not install ${missing[*]}"
}

# Ubuntu has Chromium only as a snap, so the lack of it is no failure.
install_browser() {
	command -v chromium-headless-shell >/dev/null || command -v chromium >/dev/null ||
		(install_packages chromium-headless-shell) ||
		say "there is no Chromium to be had, so the tests of the dashboard's page will skip"
}

# unpack_server PROGRAM... puts the package of each one's name into $build/servers, unless the program
# is there already. Installing it would start a service on a public port.
unpack_server() {
	local program scratch
	for program; do
		PATH=$build/servers/usr/bin:$build/servers/usr/sbin:$PATH command -v "$program" >/dev/null && continue
		mkdir -p "$build/servers"
		scratch=$(mktemp -d)
		(cd "$scratch" && apt-get -q download "$program" >&2 &&
			dpkg-deb --extract ./*.deb "$build/servers") ||
			say "there is no package $program to be had, so its tests will skip"
		rm -r "$scratch"
	done
}

# The server is unpacked. Its libraries are a package with no service, which not all releases have.
unpack_clickhouse() {
	(install_packages clickhouse-common) || say "there is no ClickHouse, so its tests will skip"
	[[ $(missing_packages clickhouse-common) ]] || unpack_server clickhouse-server
}

# Replicas of ClickHouse need it. This package has no service.
install_zookeeper() {
	(install_packages libzookeeper-java default-jre-headless) ||
		say "there is no ZooKeeper to be had, so the tests of replicas will skip"
}

# A current ClickHouse, as a Python module in $build/chdb.
install_chdb() {
	local pins=$root/tests/chdb-requirements.txt
	cmp -s "$pins" "$build/chdb/pins" && return
	rm -rf "$build/chdb"
	if PIP_ROOT_USER_ACTION=ignore /usr/bin/python3 -m pip install --quiet --no-deps \
		--disable-pip-version-check --target "$build/chdb" --requirement "$pins" >&2; then
		cp "$pins" "$build/chdb/pins"
	else
		say "there is no chdb to be had, so its tests will skip"
	fi
}

# Helm, in $build/helm. Debian has no package of it.
install_helm() {
	[[ -x $build/helm/bin/helm ]] || command -v helm >/dev/null ||
		micromamba create -q -y -p "$build/helm" -c conda-forge kubernetes-helm >&2 ||
		say "there is neither Helm nor micromamba, so the tests of the chart will skip"
}

# A folder that was configured before keeps its generator and its options.
configure() {
	CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} cmake -S "$root" -B "$build" --log-level=NOTICE "$@" >&2
}

compile() {
	cmake --build "$build" --parallel "$(nproc)" "$@" >&2
}
