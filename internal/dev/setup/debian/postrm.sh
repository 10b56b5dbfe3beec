#!/bin/sh
# Even a purge keeps /var/lib/cofferdam and its owner: the audit log is there.
set -eu

case $1 in
remove) rm -f /etc/apparmor.d/cofferdam ;;
purge) rm -rf /var/cache/cofferdam ;;
esac
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
