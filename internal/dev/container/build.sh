#!/bin/bash
# Packs the binaries in .tools/ARCH/bin, the default guest image and a small Debian
# as an OCI archive in dist/. It needs no registry and no container engine. The
# arguments are the version, the architecture, and a cofferdam that has its image.
set -euo pipefail
umask 022
. internal/dev/setup/apt.sh
. internal/dev/setup/arch.sh

version=$1 arch=$2
cofferdam=("${@:3}")
from=internal/dev/container
# Layers are kept between builds: the guest's by its digest, and Debian's for a day.
kept=.tools/$arch/container
user=10001
packages=bubblewrap,ca-certificates,e2fsprogs,erofs-utils,$(qemu_package "$arch"),tini

command -v zstd >/dev/null || apt_install zstd
mkdir -p "$kept" dist
stage=$(mktemp -d -p "$kept")
trap 'rm -rf "$stage"' EXIT

pack() { tar --create --owner=0 --group=0 --numeric-owner --sort=name --directory "$1" .; }
digest() { sha256sum | cut -c1-64; }

# layer NAME COMMAND... compresses the tar that the command prints.
layer() {
	local name=$1
	shift
	"$@" | zstd --quiet --threads=0 >"$stage/layer"
	zstd --decompress --stdout "$stage/layer" | digest >"$kept/$name.id"
	mv "$stage/layer" "$kept/$name.zst"
}

debian() {
	echo "Installing Debian, which takes a minute or two" >&2
	# A mirror that is a snapshot needs the host's settings for dates. The last hook
	# keeps those, and the host's names, out of the image.
	# shellcheck disable=SC2016 # mmdebstrap gives each hook the root as $1.
	{ apt-config dump Acquire | grep -i -e Check- -e '::Proxy ' || true; } |
		mmdebstrap --quiet --format=tar --variant=essential --architectures="$arch" --skip=check/qemu \
			--include="$packages" --aptopt=/dev/stdin --dpkgopt=force-unsafe-io \
			--dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
			--customize-hook="echo cofferdam:x:$user:$user::/nonexistent:/usr/sbin/nologin >>\$1/etc/passwd; echo cofferdam:x:$user: >>\$1/etc/group" \
			--customize-hook="install -d -m 700 -o $user -g $user \$1/var/lib/cofferdam \$1/var/cache/cofferdam; mkdir \$1/etc/cofferdam" \
			--customize-hook='find "$1" -xdev -type f -perm /6000 -exec chmod ug-s {} +' \
			--customize-hook='rm -f "$1"/etc/apt/apt.conf.d/99mmdebstrap "$1"/etc/apt/sources.list "$1"/etc/hostname "$1"/etc/resolv.conf' \
			trixie - ${COFFERDAM_DEBIAN_MIRROR:+"$COFFERDAM_DEBIAN_MIRROR"}
}

# Once imported, an image is never built again by the server, which could not do that here.
guest() {
	"${cofferdam[@]}" image export - | "${cofferdam[@]}" --cache "$stage/guest/usr/share/cofferdam" image import - >&2
	chmod -R a+rX "$stage/guest"
	pack "$stage/guest"
}

server() {
	install -D -m 755 -t "$stage/server/usr/bin" ".tools/$arch"/bin/*
	install -D -m 755 $from/entrypoint.sh "$stage/server/usr/libexec/cofferdam-entrypoint"
	install -D -m 644 LICENSE "$stage/server/usr/share/doc/cofferdam/copyright"
	install -m 644 "$(internal/dev/setup/gvisor-licence.sh)" "$stage/server/usr/share/doc/cofferdam/LICENSE.gvisor"
	pack "$stage/server"
}

base=debian-$(declare -f debian | cat - <(echo "$packages" $user) | digest | cut -c1-12)
image=guest-$("${cofferdam[@]}" image list | awk '$1 == "default" { print substr($2, 8, 12) }')
find "$kept" -maxdepth 1 -type f \( ! -name "$base.*" ! -name "$image.*" -o -name "$base.*" -mtime +0 \) -delete
[ -f "$kept/$base.zst" ] || layer "$base" debian
[ -f "$kept/$image.zst" ] || layer "$image" guest
layer server server

layers=() ids=''
for name in "$base" "$image" server; do
	layers+=("$kept/$name.zst")
	ids+="${ids:+, }\"sha256:$(cat "$kept/$name.id")\""
done

cat >"$stage/config" <<END
{
  "created": "$(date -u +%FT%TZ)", "architecture": "$arch", "os": "linux",
  "config": {
    "User": "$user:$user",
    "Env": ["PATH=/usr/sbin:/usr/bin", "XDG_CONFIG_HOME=/etc", "XDG_STATE_HOME=/var/lib", "XDG_CACHE_HOME=/var/cache"],
    "Entrypoint": ["tini", "--", "/usr/libexec/cofferdam-entrypoint"],
    "Cmd": ["serve"],
    "Volumes": {"/var/lib/cofferdam": {}, "/var/cache/cofferdam": {}},
    "Labels": {"org.opencontainers.image.title": "Cofferdam", "org.opencontainers.image.version": "$version"}
  },
  "rootfs": {"type": "layers", "diff_ids": [$ids]}
}
END
# A tag cannot hold a plus sign.
name=localhost/cofferdam:${version//[+~]/_}
rm -f dist/cofferdam-*-"$arch".oci.tar
archive=dist/cofferdam-$version-linux-$arch.oci.tar
$from/archive.sh "$archive" "$name" "$stage/config" "${layers[@]}"
echo "$archive holds $name"
