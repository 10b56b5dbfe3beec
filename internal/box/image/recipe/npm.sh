#!/bin/sh
# Installs the npm packages named as arguments.
set -eu
umask 022

if ! command -v npm >/dev/null; then
	echo "E: this image has no npm; add --apt npm" >&2
	exit 1
fi
# Or else node-gyp would fetch the headers, which no index has.
[ ! -e /usr/include/node/node.h ] || export npm_config_nodedir=/usr
node /run/build/relay.js npm install --global --prefix=/usr/local --no-audit --no-fund --no-update-notifier -- "$@"

# Unlike NODE_PATH, a folder above the working directory serves import as well as require.
[ -e /node_modules ] || ln -s usr/local/lib/node_modules /node_modules
