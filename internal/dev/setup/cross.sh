#!/bin/sh
# Lets this host run the programs and the guests of the given architecture, which
# building its image takes.
set -eu
. internal/dev/setup/apt.sh
. internal/dev/setup/arch.sh

name=$(kernel_name "$1")
formats=/proc/sys/fs/binfmt_misc
rule=/usr/lib/binfmt.d/qemu-$name.conf

command -v "qemu-system-$name" >/dev/null || apt_install "$(qemu_package "$1")"
[ -e "$rule" ] || apt_install qemu-user-static
# Where systemd runs, installing that package has done the rest.
if [ ! -e "$formats/qemu-$name" ]; then
	echo "Having the kernel run $1 programs through QEMU until the next boot, by the rule in $rule" >&2
	[ -e $formats/register ] || as_root mount -t binfmt_misc binfmt_misc $formats
	as_root cp "$rule" $formats/register
fi
