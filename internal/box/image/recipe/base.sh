#!/bin/sh
# Turns the unpacked files into an installed system.
set -eu
umask 022

cat >/etc/dpkg/dpkg.cfg.d/cofferdam <<'END'
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-exclude=/usr/share/info/*
path-exclude=/usr/share/locale/*/*
path-exclude=/usr/share/man/*/*
path-exclude=/usr/share/fonts/truetype/noto/*
END
# Of Noto, the scripts with many readers: matplotlib weighs every font for each style of text.
for script in '' Arabic Armenian Bengali Devanagari Ethiopic Georgian Gujarati Gurmukhi Hebrew \
	Kannada Khmer Lao Malayalam Myanmar Oriya Sinhala Tamil Telugu Thai; do
	echo "path-include=/usr/share/fonts/truetype/noto/NotoSans$script-*"
done >>/etc/dpkg/dpkg.cfg.d/cofferdam
rm -rf /usr/share/doc/* /usr/share/info/* /usr/share/locale/*/ /usr/share/man/*/*

# Other packages' scripts look up users, so those come first.
dpkg --install --force-depends /var/cache/apt/archives/base-passwd_*.deb
dpkg --install --force-depends /var/cache/apt/archives/*.deb

# In a box that is thrown away, pip has no system to protect.
cat >/etc/pip.conf <<'END'
[global]
break-system-packages = true
disable-pip-version-check = true
END
