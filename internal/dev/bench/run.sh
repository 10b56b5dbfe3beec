#!/bin/bash
# Installs the peers and runs the benchmark. Arguments go to the test binary,
# such as -test.run=/warm or -chart=FILE. Run it from the top of the checkout.
set -euo pipefail
. internal/dev/setup/apt.sh
. internal/dev/setup/node.sh

node_packages internal/dev/bench
# sandbox-runtime needs socat and ripgrep.
{ command -v socat && command -v rg && /usr/bin/python3 -c 'import pandas'; } &>/dev/null || apt_install socat ripgrep python3-pandas
[ -x .tools/fetch/bin/mcp-server-fetch ] || from_conda fetch mcp-server-fetch

# Pages that nobody here wrote: the Debian Policy Manual's chapters.
if [ ! -d .tools/pages ]; then
	(cd .tools && apt-get -qq download debian-policy && dpkg-deb --extract debian-policy_*.deb pages && rm debian-policy_*.deb)
fi

go test -trimpath -tags bench -c -o .tools/bench ./internal/dev/bench
exec .tools/bench -test.timeout=40m "$@"
