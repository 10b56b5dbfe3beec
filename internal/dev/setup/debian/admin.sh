#!/bin/sh
# Runs a cofferdam command as the system service does: its user, its folders.
set -eu

if [ "$(id -u)" != 0 ]; then
	echo "cofferdam-admin: run this with sudo" >&2
	exit 1
fi
export HOME=/var/lib/cofferdam XDG_CONFIG_HOME=/etc XDG_STATE_HOME=/var/lib XDG_CACHE_HOME=/var/cache
unset COFFERDAM_HOME COFFERDAM_CACHE
exec setpriv --reuid=cofferdam --regid=cofferdam --init-groups --no-new-privs /usr/bin/cofferdam "$@"
