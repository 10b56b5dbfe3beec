#!/bin/sh
# Unpacks the least of Debian that can run apt into /tmp/tree. This script runs
# among the host's files; it checks signatures and runs no package's script.
set -eu
umask 022
suite=$1 keyring=$2 architecture=$3

mmdebstrap --mode=chrootless --variant=extract --architectures="$architecture" \
	--include='?essential' --include=mawk,apt \
	--skip=check/chrootless,check/signed-by,cleanup \
	--keyring="$keyring" --aptopt=/run/build/apt.conf \
	"$suite" /tmp/tree /run/build/debian.list

# These hold the host's mirror and proxy.
rm -f /tmp/tree/etc/apt/apt.conf.d/*mmdebstrap /tmp/tree/etc/apt/sources.list \
	/tmp/tree/etc/apt/sources.list.d/*
