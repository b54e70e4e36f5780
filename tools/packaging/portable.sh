# shellcheck shell=bash disable=SC2154 # tools/setup.sh sets $root and $build
# Sourced after tools/setup.sh. Sets up a build whose programs run on glibc 2.28, for x86_64 or
# aarch64, whatever this machine is. The libraries come from conda-forge, which builds them for an
# old glibc. Small ones that it lacks come from Debian, and use nothing newer than that.

conda_packages=(libuv zstd zlib)
debian_libraries=(
	libinih1 libinih-dev libyajl2 libyajl-dev libxxhash0 libxxhash-dev libprotobuf-c-dev libiberty-dev
	uthash-dev libncurses-dev
)
# Only their headers are taken. Where systemd starts the daemon, its own libsystemd is there.
debian_headers=(libsystemd-dev libmicrohttpd-dev)

# debian_unpack ARCH FOLDER PACKAGE... unpacks packages of any architecture, and installs nothing.
debian_unpack() (
	local architecture=${1/x86_64/amd64} folder=$2 package
	shift 2
	local apt=(apt-get -q -o "APT::Architecture=${architecture/aarch64/arm64}"
		-o "APT::Architectures=${architecture/aarch64/arm64}" -o APT::Sandbox::User="$(id -un)"
		-o "Dir::State::Lists=$build/apt/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$build/apt")
	mkdir -p "$build/apt/lists/partial" "$folder"
	cd "$(mktemp -d "$build/apt/debs.XXXXXX")" || return
	"${apt[@]}" update >&2 || say "apt-get update failed; trying the lists that are here"
	"${apt[@]}" download "$@" >&2 || return
	for package in ./*.deb; do
		dpkg-deb --extract "$package" "$folder" || return
	done
)

# debian_add ARCH PREFIX PACKAGE... adds their headers, libraries and licences to the prefix.
debian_add() {
	local triplet=$1-linux-gnu prefix=$2 unpacked=$2/debian
	debian_unpack "$1" "$unpacked" "${@:3}"
	mkdir -p "$unpacked/usr/include/$triplet"
	sed -i -e "s|/lib/$triplet|/lib|" -e "s|=/usr|=$prefix|" -e '/^Requires.private/d' \
		"$unpacked/usr/lib/$triplet"/pkgconfig/*.pc
	rm -f "$unpacked/usr/lib/$triplet"/lib{ncursesw,tinfo}.so
	cp -an "$unpacked"/usr/include/{.,"$triplet/."} "$prefix/include"
	cp -an "$unpacked/usr/lib/$triplet/." "$prefix/lib"
}

# Prints the folder of glibc 2.28 within the prefix.
sysroot_of() {
	echo "$2/$1-conda-linux-gnu/sysroot"
}

# fetch_libraries ARCH PREFIX fills the prefix, unless that was done with this file as it is now.
fetch_libraries() {
	local arch=$1 prefix=$2 platform=linux-${1#x86_} wanted=("${conda_packages[@]}")
	cmp -s "${BASH_SOURCE[0]}" "$prefix/fetched" && return
	command -v micromamba >/dev/null || die "install micromamba, which fetches glibc 2.28"
	if [[ $arch == x86_64 ]]; then
		# Later releases of the first two need ICU, which is larger than all the rest.
		wanted+=('libsqlite<3.51' 'libcurl<8.17' libmicrohttpd papi)
	else
		wanted+=(libsqlite libcurl)
	fi
	# The build folder beside it remembers where it found each library.
	rm -rf "$prefix" "$(dirname "$prefix")/${arch:?}/CMakeCache.txt"
	CONDA_OVERRIDE_GLIBC=2.28 micromamba create -q -y -p "$prefix" --platform "$platform" \
		-c conda-forge "sysroot_$platform=2.28" "${wanted[@]}" >&2
	# conda-forge's ncurses cannot read a system's terminal database, so Debian's archive is linked.
	rm -rf "${prefix:?}"/{include,lib,lib/pkgconfig}/*{curses,tinfo}*
	debian_add "$arch" "$prefix" "${debian_libraries[@]}" "${debian_headers[@]}"
	cp "${BASH_SOURCE[0]}" "$prefix/fetched"
}

# write_toolchain ARCH PREFIX writes PREFIX/toolchain.cmake.
write_toolchain() {
	local arch=$1 prefix=$2 sysroot
	sysroot=$(sysroot_of "$arch" "$prefix")
	# A cross compiler has folders of its own, which these flags put behind the sysroot's.
	local flags="-B$sysroot/usr/lib64 -L$sysroot/usr/lib64 -L$prefix/lib -pthread"
	flags+=" -Wl,-rpath-link,$sysroot/lib64:$prefix/lib -Wl,--as-needed"
	{
		cat <<-END
			set(CMAKE_C_COMPILER $arch-linux-gnu-gcc)
			set(CMAKE_C_FLAGS_INIT "--sysroot=$sysroot -isystem $prefix/include -isystem $sysroot/usr/include")
			set(CMAKE_EXE_LINKER_FLAGS_INIT "$flags -Wl,-rpath,$prefix/lib")
			set(CMAKE_SHARED_LINKER_FLAGS_INIT "$flags -Wl,--no-undefined")
			set(CMAKE_MODULE_LINKER_FLAGS_INIT "$flags")
			set(CMAKE_C_STANDARD_LIBRARIES_INIT "-ldl -lrt -lm")
			set(CMAKE_LIBRARY_PATH "$prefix/lib")
			set(CMAKE_INCLUDE_PATH "$prefix/include")
			set(CMAKE_IGNORE_PATH /usr/include /usr/lib/$(uname -m)-linux-gnu /lib/$(uname -m)-linux-gnu)
			set(ENV{PKG_CONFIG_LIBDIR} "$prefix/lib/pkgconfig")
		END
		[[ $arch == "$(uname -m)" ]] || cat <<-END
			set(CMAKE_SYSTEM_NAME Linux)
			set(CMAKE_SYSTEM_PROCESSOR $arch)
			set(CMAKE_CROSSCOMPILING_EMULATOR qemu-$arch -L "$sysroot")
		END
	} >"$prefix/toolchain.new"
	cmp -s "$prefix"/toolchain.{new,cmake} || mv "$prefix"/toolchain.{new,cmake}
}

# prepare_portable ARCH PREFIX does all of that, and installs a cross compiler if one is needed.
prepare_portable() {
	[[ $1 =~ ^(x86_64|aarch64)$ ]] || die "the architecture must be x86_64 or aarch64, not $1"
	[[ $1 == "$(uname -m)" ]] || install_packages "gcc-${1/_/-}-linux-gnu" qemu-user
	fetch_libraries "$1" "$2"
	write_toolchain "$1" "$2"
}
