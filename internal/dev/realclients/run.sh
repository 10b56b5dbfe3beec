#!/bin/bash
# Installs the client applications, and runs the tests that drive them. Arguments go
# to go test. Run it as root, from the top of the checkout.
set -euo pipefail
. internal/dev/setup/apt.sh
. internal/dev/setup/node.sh

command -v tmux >/dev/null || apt_install tmux
command -v ip >/dev/null || apt_install iproute2
node_packages internal/dev/realclients
exec internal/dev/setup/test.sh -tags clients -exec "$PWD/internal/dev/realclients/confine.sh" ./internal/dev/realclients "$@"
