#!/bin/bash
# Runs go test with the given arguments, two packages at a time because many start
# VMs. Prints a line for each test or benchmark, all that a failed package said, and a count.
set -euo pipefail

# The linters vet.
go test -trimpath -p 2 -vet=off -count=1 -timeout 40m -v "$@" 2>&1 | awk '
	function flush() { printf "%s", held; held = ""; fflush() }
	/^ *--- PASS/ { passed++; if (/^-/) { print; fflush() }; next }
	/^ *--- SKIP/ { skipped++; print; next }
	/^ *--- FAIL/ { failed++ }
	/^Benchmark.*\t/ { print; next }
	/^(=== (RUN|PAUSE|CONT)|PASS$|\? )/ { next }
	/^ok / { packages++; held = "" }
	{ held = held $0 "\n" }
	/^FAIL\t/ { broken = broken " " $2 }
	/^(ok |FAIL)/ { flush() }
	END {
		flush()
		printf "%d tests passed, %d failed, %d skipped; %d packages ok\n", passed, failed, skipped, packages
		if (broken) print "Failed:" broken
	}'
