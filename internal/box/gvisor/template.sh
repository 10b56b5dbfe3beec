#!/bin/sh
# Runs a template, and saves it in /out once a line has come on descriptor 3. The
# arguments are runsc and its flags. Both runs must see the same processes, so
# they share a jail.
set -eu
umask 022 # A server that is root runs each clone as another user.

"$@" run --detach --bundle=/ --exec-fd=4 box 4</agent
read -r _ <&3
if ! said=$("$@" checkpoint --compression=none --exclude-committed-zero-pages --image-path=/out box 2>&1); then
	printf '%.1000s\n' "$said" >&2 # The cause, without the stack.
	exit 1
fi
: >/out/whole
