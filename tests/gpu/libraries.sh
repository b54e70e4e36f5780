# shellcheck shell=bash
# Sourced by tests/gpu/bundle, after tools/setup.sh. It gives the bundle this machine's libraries.

# list_libraries FILE: as ldd, with the libraries that FILE loads on first use, and theirs.
list_libraries() {
	local copy name
	copy=$(mktemp "$1.XXXXXX")
	cp "$1" "$copy"
	for name in $(readelf --string-dump=.note.dlopen "$1" 2>/dev/null | grep -aoP '"soname":\["\K[^"]+'); do
		patchelf --add-needed "$name" "$copy"
	done
	chmod u+x "$copy"
	ldd "$copy" || die "ldd cannot read $1"
	rm "$copy"
}

# carry_libraries FOLDER FILE...: copies into FOLDER what the files need beyond glibc, with each
# library's licence, and points the files there. LD_LIBRARY_PATH would reach the programs that they
# start, too.
carry_libraries() {
	local folder=$1 file needed name arrow path package
	shift
	mkdir -p "$folder/licenses"
	for file; do
		needed=$(list_libraries "$file")
		[[ $needed != *'not found'* ]] || die "$file lacks a library: $needed"
		while read -r name arrow path _; do
			[[ $arrow == '=>' && ! $name =~ ^lib(c|m|dl|pthread|rt|resolv)\.so\. ]] || continue
			[[ ! -e $folder/$name ]] || continue
			cp -L "$path" "$folder/$name"
			package=$(dpkg-query -S "*/$(basename "$(realpath "$path")")" 2>/dev/null | head -n 1) || true
			path=/usr/share/doc/${package%%:*}/copyright
			[[ ! -f $path ]] || cp "$path" "$folder/licenses/${package%%:*}"
		done <<<"$needed"
		# An RPATH, unlike a RUNPATH, also serves the libraries' own needs.
		patchelf --force-rpath --set-rpath \
			"\$ORIGIN/$(realpath --relative-to="$(dirname "$file")" "$folder")" "$file"
	done
}
