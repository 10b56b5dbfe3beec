#!/bin/sh
# Makes sure that the go on the Makefile's PATH can build this module.
set -eu
. internal/dev/setup/apt.sh

command -v go >/dev/null || apt_install golang-go ca-certificates

# From 1.21 on, Go fetches the version that go.mod asks for by itself.
if go list -m >/dev/null 2>&1; then
	exit 0
fi

# An older one can still download that version as a module, checksum verified.
version=$(awk '$1 == "go" { print $2 }' go.mod)
if [ "$(printf '%s\n' "go$version" "$(cd / && go env GOVERSION)" | sort -V | head -n 1)" = "go$version" ]; then
	exit 0 # Go is new enough, and the build will say what is wrong.
fi
toolchain=golang.org/toolchain@v0.0.1-go$version.linux-$(cd / && go env GOHOSTARCH)
echo "This Go is too old; fetching Go $version into .tools/go" >&2
(cd / && go mod download "$toolchain")
modules=$(cd / && go env GOMODCACHE)
mkdir -p .tools
rm -rf .tools/go .tools/go.part
cp -R --no-preserve=mode "$modules/$toolchain" .tools/go.part
chmod +x .tools/go.part/bin/* .tools/go.part/pkg/tool/*/*
mv .tools/go.part .tools/go
