#!/bin/bash
# Installs PostgreSQL and Node's pg, and runs the benchmark that uses them.
# Run it from the top of the checkout.
set -euo pipefail
. internal/dev/setup/node.sh

internal/dev/setup/host.sh test
packages=$PWD/.tools/pg
if [ ! -e "$packages/pg.tar" ]; then
	command -v npm >/dev/null || from_conda node 'nodejs=22'
	npm install --loglevel=error --ignore-scripts --prefix "$packages" pg@8.23.1
	tar -C "$packages" -cf "$packages/pg.tar" node_modules
fi
COFFERDAM_TEST_PG=$packages go test -vet=off -tags slow -run '^$' -bench '^BenchmarkAMillionRows$' -benchtime 1x ./internal/dev/e2e
