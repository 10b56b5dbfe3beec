#!/bin/bash
# Installs the peers and runs the benchmark. Arguments go to the test binary,
# such as -test.run=//warm or -drivers=gvisor. Run it from the top of the checkout.
set -euo pipefail
. internal/dev/setup/apt.sh
. internal/dev/setup/node.sh

node_packages internal/dev/bench
# sandbox-runtime needs socat and ripgrep.
{ command -v socat && command -v rg && command -v pdftotext && [ -x /usr/bin/python3 ]; } &>/dev/null || apt_install socat ripgrep poppler-utils python3
[ -x .tools/fetch/bin/mcp-server-fetch ] || from_conda fetch mcp-server-fetch

# Pages that nobody here wrote: the Debian Policy Manual's chapters.
if [ ! -d .tools/pages ]; then
	(cd .tools && apt-get -qq download debian-policy && dpkg-deb --extract debian-policy_*.deb pages && rm debian-policy_*.deb)
fi

go test -trimpath -tags bench -c -o .tools/bench ./internal/dev/bench
[ $# -gt 0 ] || set -- -publish
exec .tools/bench -test.timeout=40m "$@"
