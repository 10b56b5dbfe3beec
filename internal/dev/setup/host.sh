#!/bin/sh
# Installs what the host lacks for building images and running VMs, and with
# the argument "test", for running the tests.
set -eu
. internal/dev/setup/apt.sh
. internal/dev/setup/arch.sh

missing=
need() { command -v "$1" >/dev/null || [ -e "$1" ] || missing="$missing $2"; }
need "qemu-system-$(uname -m)" "$(qemu_package "$(go_name "$(uname -m)")")"
need bwrap bubblewrap
need mmdebstrap mmdebstrap
need mkfs.erofs erofs-utils
need mkfs.ext4 e2fsprogs
need /usr/share/keyrings/debian-archive-keyring.gpg debian-archive-keyring
need /etc/ssl/certs/ca-certificates.crt ca-certificates
if [ "${1:-}" = test ]; then
	need pdftotext poppler-utils
	need pandoc pandoc
	need wvWare wv
	need bsdtar libarchive-tools
	need /usr/lib/python3/dist-packages/xlrd python3-xlrd
	need /usr/lib/python3/dist-packages/pypdf python3-pypdf
	need git git
	need sqlite3 sqlite3
	need scmp_sys_resolver seccomp
	need qemu-aarch64 qemu-user
	if ! command -v valkey-server >/dev/null && ! command -v redis-server >/dev/null; then
		# Debian 12 and Ubuntu 22.04 have only Redis.
		if grep -qE '^VERSION_CODENAME=(bookworm|jammy)' /etc/os-release; then need redis-server redis-server; else need valkey-server valkey-server; fi
	fi
	need python3 python3
	need "$(echo /usr/lib/postgresql/*/bin/initdb | cut -d' ' -f1)" postgresql
	need curl curl
fi
# shellcheck disable=SC2086 # A list of words.
[ -z "$missing" ] || apt_install $missing

# Ubuntu 24.04 refuses user namespaces to a program without an AppArmor profile.
# It has one for bubblewrap, which later releases turn on.
restricted=$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null || true)
if [ "$restricted" = 1 ] && ! bwrap --unshare-all --ro-bind / / true 2>/dev/null; then
	profile=/usr/share/apparmor/extra-profiles/bwrap-userns-restrict
	[ -e $profile ] || apt_install apparmor-profiles
	echo "Letting bubblewrap make user namespaces, by copying $profile to /etc/apparmor.d" >&2
	as_root cp $profile /etc/apparmor.d/
	as_root apparmor_parser --replace /etc/apparmor.d/bwrap-userns-restrict
fi
