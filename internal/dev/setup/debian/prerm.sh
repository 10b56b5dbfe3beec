#!/bin/sh
set -eu

if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
	systemctl disable --now cofferdam.service || true
fi
