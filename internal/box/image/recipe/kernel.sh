#!/bin/sh
# Writes Debian's cloud kernel to /run/out/kernel, unpacked, as both QEMU and
# Firecracker boot it, and the modules named as arguments to /run/out/NN-NAME.ko,
# numbered in the order to load them. The package is unpacked, not installed,
# which would bring in systemd and an initramfs that no box uses.
set -eu
umask 022
cd /tmp
architecture=$(dpkg --print-architecture)

apt-get download "$(apt-cache depends "linux-image-cloud-$architecture" | awk '/Depends: linux-image/ { print $2; exit }')"
dpkg-deb --extract linux-image-*.deb linux
release=$(ls linux/usr/lib/modules)
mkdir -p /usr/lib/modules
mv "linux/usr/lib/modules/$release" /usr/lib/modules/
mv linux/usr/share/doc/* /usr/share/doc/
depmod "$release"

vmlinuz=linux/boot/vmlinuz-$release
field() { od --address-radix=n --skip-bytes="$1" --read-bytes="$2" --format="u$2" "$vmlinuz"; }
if [ "$architecture" = amd64 ]; then
	# The offsets are those of the kernel's Documentation/arch/x86/boot.rst. The
	# payload is an ELF, and its last four bytes hold its unpacked size.
	start=$((($(field 0x1f1 1) + 1) * 512 + $(field 0x248 4)))
	length=$(($(field 0x24c 4) - 4))
	tail --bytes="+$((start + 1))" "$vmlinuz" | head --bytes="$length" | zstd --decompress >/run/out/kernel
elif [ $(($(field 0x38 4))) = $((0x644d5241)) ]; then
	# It has the magic number of Documentation/arch/arm64/booting.rst, so it is not packed.
	cp "$vmlinuz" /run/out/kernel
else
	echo "E: $vmlinuz is packed in a way that this release of Cofferdam does not know" >&2
	exit 1
fi

modprobe --set-version="$release" --show-depends --all "$@" >modules
n=10
awk '$1 == "insmod" && !seen[$2]++ { print $2 }' modules | while read -r module; do
	xz --decompress --stdout "$module" >"/run/out/$n-$(basename "$module" .xz)"
	n=$((n + 1))
done
