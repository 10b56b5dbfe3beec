#!/bin/bash
# Builds the released commit, its guest image and an export of that image in
# .tools/released, once, and holds this tree to them. Arguments go to go test.
# Run it from the top of the checkout.
set -euo pipefail

commit=543b1f99ff3e9df023474b7b6c2c9d7b1d00a032

dir=$PWD/.tools/released/${commit:0:12}
export COFFERDAM_TEST_RELEASED=$dir

if [ ! -x "$dir/src/bin/cofferdam" ]; then
	if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
		echo "The released commit $commit is not in this checkout's history. In a shallow clone, run: git fetch --unshallow" >&2
		exit 1
	fi
	echo "Building the released commit ${commit:0:12}" >&2
	rm -rf "$dir/src"
	mkdir -p "$dir/src"
	git archive "$commit" | tar -x -C "$dir/src"
	make --silent -C "$dir/src" build VERSION=released
fi

# The released binary has a cache of its own, since this tree's would replace an
# image of an older recipe.
if [ ! -f "$dir/image.tar.zst" ]; then
	released() { "$dir/src/bin/cofferdam" --home "$dir/home" --cache "$dir/cache" "$@"; }
	released image build
	released image export "$dir/image.tar.zst"
fi

exec go test -trimpath -count=1 -timeout 20m -tags compat ./internal/dev/released "$@"
