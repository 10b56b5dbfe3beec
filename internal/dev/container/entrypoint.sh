#!/bin/sh
# The cache must be writable, for snapshots, and so may be an empty volume. The
# guest image stays in the container's own read-only files.
set -eu

ln -sfT /usr/share/cofferdam/images /var/cache/cofferdam/images
exec cofferdam "$@"
