#!/bin/sh
# Packs the binaries in .tools/ARCH/bin as a .tar.gz and a .deb in dist/. The
# arguments are the version and the architecture.
set -eu
umask 022

version=$1 arch=$2
. internal/dev/setup/arch.sh
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
from=internal/dev/setup/debian
mkdir -p dist
rm -f dist/*"$arch".deb dist/*"$arch".tar.gz

# Both packages have the layout of a prefix, so the archive unpacks into one.
name=cofferdam-$version-linux-$arch
prefix=$stage/$name
install -D -m 755 -t "$prefix/bin" ".tools/$arch"/bin/*
install -D -m 644 -t "$prefix/share/doc/cofferdam" README.md CHANGELOG.md LICENSE mcp.json.example
install -m 644 "$(internal/dev/setup/gvisor-licence.sh)" "$prefix/share/doc/cofferdam/LICENSE.gvisor"
cp -R --no-preserve=mode docs "$prefix/share/doc/cofferdam/"
internal/dev/setup/completions.sh "$prefix/share"
tar --create --gzip --file "dist/$name.tar.gz" --directory "$stage" --owner=0 --group=0 --sort=name "$name"

deb=$stage/deb
mkdir "$deb"
mv "$prefix" "$deb/usr"
mv "$deb/usr/share/zsh/site-functions" "$deb/usr/share/zsh/vendor-completions"
mv "$deb/usr/share/doc/cofferdam/LICENSE" "$deb/usr/share/doc/cofferdam/copyright"
install -D -m 755 $from/admin.sh "$deb/usr/sbin/cofferdam-admin"
install -D -m 644 -t "$deb/usr/lib/systemd/system" $from/cofferdam.service
install -D -m 644 -t "$deb/etc/cofferdam" $from/cofferdam.toml
install -D -m 644 $from/apparmor "$deb/usr/share/cofferdam/apparmor"
for script in postinst prerm postrm; do
	install -D -m 755 $from/$script.sh "$deb/DEBIAN/$script"
done
echo /etc/cofferdam/cofferdam.toml >"$deb/DEBIAN/conffiles"
{
	sed "s/@ARCH@/$arch/; s/@QEMU@/$(qemu_package "$arch")/" $from/control
	echo "Version: $version"
	echo "Maintainer: ${MAINTAINER:-Cofferdam <root@localhost>}"
	echo "Installed-Size: $(du -sk "$deb" | cut -f1)"
} >"$deb/DEBIAN/control"
(cd "$deb" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
dpkg-deb --root-owner-group -Zgzip --build "$deb" "dist/cofferdam_${version}_$arch.deb" >/dev/null

(cd dist && sha256sum cofferdam* >SHA256SUMS)
ls -1 dist/*"$arch".deb "dist/$name.tar.gz"
