#!/bin/sh
# Installs the Debian packages named as arguments.
set -eu
umask 022

if ! command -v apt-get >/dev/null; then
	echo "E: this image has no apt-get; add the packages where the image is made" >&2
	exit 1
fi

# Packages must not start their daemons.
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d

# They would compile their Python on one core, tests and all. warm.sh does that instead.
mkdir /run/skipped
ln -s /bin/true /run/skipped/py3compile

apt-get update -o APT::Update::Error-Mode=any
apt-get install --yes --no-install-recommends -o APT::Status-Fd=3 -o DPkg::Path=/run/skipped:/usr/sbin:/usr/bin:/sbin:/bin -- "$@" 3>&1
