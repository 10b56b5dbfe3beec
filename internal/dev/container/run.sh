#!/bin/bash
# Installs podman, the Kubernetes programs and the official SDK, and tests the archive
# in dist/ and the chart with them. The tests run as root, in a network namespace that
# has only loopback. Arguments go to the test binary. Run it from the top of the checkout.
set -euo pipefail
. internal/dev/setup/apt.sh
. internal/dev/setup/node.sh

PATH=$PATH:$PWD/.tools/kubernetes-server/bin:$PWD/.tools/kubernetes-client/bin:$PWD/.tools/kubernetes-helm/bin:$PWD/.tools/etcd/bin
has() { command -v "$1" >/dev/null; }
{ has podman && has runc && has ip; } || apt_install podman runc iproute2
has kube-apiserver || from_conda kubernetes-server kubernetes-server=1.34
has kubectl || from_conda kubernetes-client kubernetes-client=1.34
has helm || from_conda kubernetes-helm kubernetes-helm
has etcd || from_conda etcd etcd
node_packages internal/dev/interop

go test -trimpath -c -tags cluster -o .tools/container.test ./internal/dev/container
cd internal/dev/container
as_root env PATH="$PATH" unshare --net --mount sh -c 'ip link set lo up && exec "$@"' sh \
	../../../.tools/container.test -test.v -test.timeout 40m "$@"
