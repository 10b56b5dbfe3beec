#!/bin/bash
# Installs HAProxy and Valkey, and tests replicas on them in a network of their own.
# Arguments go to the test, like -calls 500. Run it from the top of the checkout.
set -euo pipefail
. internal/dev/setup/apt.sh
. internal/dev/setup/node.sh

PATH=$PATH:/usr/sbin:$PWD/.tools/valkey/bin
command -v haproxy >/dev/null || apt_install haproxy
command -v ip >/dev/null || apt_install iproute2
command -v valkey-server >/dev/null || apt_install valkey-server || from_conda valkey valkey-server

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go test -trimpath -c -tags cluster -o "$work/test" ./internal/dev/cluster
as_root env PATH="$PATH" COFFERDAM_TEST_BIN="${COFFERDAM_TEST_BIN:-$PWD/bin}" \
	COFFERDAM_TEST_DRIVER="${COFFERDAM_TEST_DRIVER:-gvisor}" ${COFFERDAM_CACHE:+"COFFERDAM_CACHE=$COFFERDAM_CACHE"} \
	unshare --net "$work/test" -test.v -test.timeout 60m "$@"
