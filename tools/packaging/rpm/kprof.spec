# The files are finished as they are, and their private libraries must satisfy no other package.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio

Name: kprof
Version: %{kprof_version}
Release: 1
Summary: Always-on GPU kernel profiler
License: Apache-2.0
AutoReqProv: no
Requires: libc.so.6(GLIBC_2.28)(64bit)
Requires: systemd

%description
kprof records every kernel launch of every process on a node, and afterwards
answers what ran, how long it took, and what changed.

%install
mkdir -p "%{buildroot}/usr" "%{buildroot}/etc/kprof"
tar -xf "%{kprof_tarball}" -C "%{buildroot}/usr" --strip-components=1 --no-same-owner
sed -i 's#/usr/local/#/usr/#' "%{buildroot}"/usr/lib/systemd/system/*.service
# The package owns its files, and only the folders that are named after it.
(cd "%{buildroot}" && find . ! -type d -printf '"/%%P"\n' -o -path '*/kprof*' -printf '%%%%dir "/%%P"\n') >files

%files -f files

%post
set -e
ldconfig
systemd-sysusers kprof.conf
# An upgrade keeps the operator's choices: it neither enables nor starts a service.
[ "$1" != 1 ] || systemctl --quiet --no-reload enable kprofd.service
[ -d /run/systemd/system ] || exit 0
systemd-tmpfiles --create kprof.conf
systemctl daemon-reload
if [ "$1" = 1 ]; then
	systemctl start kprofd.service
else
	systemctl try-restart kprofd.service kprof-web.service
fi || echo "kprofd did not start: see journalctl -u kprofd" >&2

%preun
# An upgrade leaves the sockets open, so that running programs lose nothing.
[ "$1" = 0 ] || exit 0
[ ! -d /run/systemd/system ] || systemctl stop kprofd.socket kprofd.service kprof-web.service kprof-fleet-expire.timer || true
systemctl --quiet --no-reload disable kprofd.service kprof-web.service kprof-fleet-expire.timer || true

%postun
# The database and its owner stay: they are the users' data.
ldconfig
[ ! -d /run/systemd/system ] || systemctl daemon-reload || true
