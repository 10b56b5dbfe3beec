#!/bin/bash
# Builds the released commit, and the one that made the first formats, in
# .tools/released, once, and holds this tree to them. Arguments go to go test.
# Run it from the top of the checkout.
set -euo pipefail

export COFFERDAM_TEST_RELEASED=$PWD/.tools/released/94839528f57b8d686565ffa495c554750590c84c
export COFFERDAM_TEST_FIRST=$PWD/.tools/released/543b1f99ff3e9df023474b7b6c2c9d7b1d00a032

for dir in "$COFFERDAM_TEST_RELEASED" "$COFFERDAM_TEST_FIRST"; do
	[ ! -x "$dir/src/bin/cofferdam" ] || continue
	commit=${dir##*/}
	if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
		echo "The commit $commit is not in this checkout's history. In a shallow clone, run: git fetch --unshallow" >&2
		exit 1
	fi
	echo "Building the commit ${commit:0:12}" >&2
	rm -rf "$dir"
	mkdir -p "$dir/src"
	git archive "$commit" | tar -x -C "$dir/src"
	make --silent -C "$dir/src" build VERSION=released
done

exec go test -trimpath -vet=off -count=1 -timeout 20m -tags compat ./internal/dev/released "$@"
