#!/bin/sh
# Installs the .deb in dist/ into a clean Debian root, and uses it there as an
# ordinary user who has nothing else. The argument is Debian's release.
set -eu

if [ "$(id -u)" != 0 ]; then
	exec sudo "$0" "$@"
fi
root=$(mktemp -d -p /var/tmp)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

# A mirror that is a snapshot needs the host's settings for dates.
apt-config dump Acquire | grep -i -e Check- -e '::Proxy ' |
	mmdebstrap --variant=apt --include=mount --dpkgopt=force-unsafe-io --aptopt=/dev/stdin "$1" "$root" ${COFFERDAM_DEBIAN_MIRROR:+"$COFFERDAM_DEBIAN_MIRROR"}
cp dist/*_"$(dpkg --print-architecture)".deb internal/dev/setup/trial-user.sh "$root/tmp"
cp /etc/hosts "$root/etc"

# A chroot would not do: no user namespace can be made in one.
inside() {
	bwrap --bind "$root" / --dev /dev --unshare-pid --die-with-parent --cap-add ALL --chdir /tmp \
		--clearenv --setenv PATH /usr/sbin:/usr/bin -- sh -c 'mount -t proc proc /proc && exec "$@"' sh "$@"
}
inside env DEBIAN_FRONTEND=noninteractive sh -ec '
	apt-get -qq update
	apt-get -qq install --no-install-recommends ./*.deb >/dev/null
	useradd --create-home --key SUB_UID_COUNT=0 --key SUB_GID_COUNT=0 stranger'
inside setpriv --reuid=stranger --regid=stranger --init-groups --reset-env sh trial-user.sh
