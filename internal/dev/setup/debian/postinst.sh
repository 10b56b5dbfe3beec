#!/bin/sh
# The service is installed but not enabled: most people run `cofferdam serve`
# from their MCP client instead.
set -eu
[ "$1" = configure ] || exit 0

if ! getent passwd cofferdam >/dev/null; then
	useradd --system --user-group --home-dir /var/lib/cofferdam --shell /usr/sbin/nologin cofferdam
fi
if getent group kvm >/dev/null; then
	usermod --append --groups kvm cofferdam
fi
install -d -o cofferdam -g cofferdam -m 700 /var/lib/cofferdam /var/cache/cofferdam

# Older releases of AppArmor restrict nothing, and cannot parse the profile.
if [ -e /etc/apparmor.d/abi/4.0 ] && [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
	ln -sf /usr/share/cofferdam/apparmor /etc/apparmor.d/cofferdam
	apparmor_parser --replace /etc/apparmor.d/cofferdam || true
fi

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	systemctl try-restart cofferdam.service || true
fi
