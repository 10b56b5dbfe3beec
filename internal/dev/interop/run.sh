#!/bin/bash
# Installs the outside clients and suites, and runs the tests that use them.
# Arguments go to go test. Run it from the top of the checkout.
set -euo pipefail
. internal/dev/setup/node.sh

node_packages internal/dev/interop
exec internal/dev/setup/test.sh -tags interop ./internal/dev/interop "$@"
