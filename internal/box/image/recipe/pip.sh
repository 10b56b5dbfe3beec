#!/bin/sh
# Installs the Python packages named as arguments.
set -eu
umask 022

if ! python3 -m pip --version; then
	echo "E: this image has no pip; add --apt python3-pip" >&2
	exit 1
fi
export PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore PIP_NO_INPUT=1

# pip cannot remove a version that Debian installed. It can shadow it.
python3 /run/build/relay.py python3 -m pip install --no-cache-dir -- "$@" 2>/tmp/pip.log && exit
cat /tmp/pip.log >&2
grep -q -e 'no RECORD file' -e 'RECORD file not found' /tmp/pip.log
python3 /run/build/relay.py python3 -m pip install --no-cache-dir --ignore-installed -- "$@"
