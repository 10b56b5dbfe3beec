#!/bin/sh
# Prints the path of the licence that goes with cofferdam-runsc.
set -eu

module=internal/box/gvisor/runsc/runsc.mod
go mod download -modfile=$module gvisor.dev/gvisor
go list -modfile=$module -m -f '{{.Dir}}/LICENSE' gvisor.dev/gvisor
