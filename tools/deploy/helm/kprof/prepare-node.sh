# shellcheck shell=sh
# Runs as root before the daemon, with the node's folders mounted. $1 is the daemon's uid.
set -eu

if kprofctl --dir /run/kprof status --job kprof-probe >/dev/null 2>&1; then
	echo "Another kprofd runs on this node. Remove its package, or keep the DaemonSet off the node." >&2
	exit 1
fi

# A reboot empties /run. The policy must hold from now on, even if the daemon cannot start.
mkdir -p /run/kprof/ingest
if [ -f /var/lib/kprof/kprof.db.policy ] && [ ! -e /run/kprof/ingest/policy ]; then
	cp /var/lib/kprof/kprof.db.policy /run/kprof/ingest/policy.new
	chmod 644 /run/kprof/ingest/policy.new
	mv /run/kprof/ingest/policy.new /run/kprof/ingest/policy
fi

# The kubelet makes these folders for root, and a package leaves them to its own user. The service
# takes them back by itself if the package returns.
chown -R -h "$1:$1" /run/kprof /var/lib/kprof
chmod 700 /var/lib/kprof

# Running jobs have the old file mapped, so it must be replaced and not overwritten.
cp /usr/lib/libkprof.so /opt/kprof/libkprof.so.new
chmod 644 /opt/kprof/libkprof.so.new
mv /opt/kprof/libkprof.so.new /opt/kprof/libkprof.so
