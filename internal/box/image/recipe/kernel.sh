#!/bin/sh
# Writes Debian's cloud kernel to /run/out/kernel as an ELF, which both QEMU and
# Firecracker boot, and the modules named as arguments to /run/out/NN-NAME.ko,
# numbered in the order to load them. The package is unpacked, not installed,
# which would bring in systemd and an initramfs that no box uses. gVisor, the
# other kernel that a box can have, goes to /run/out/runsc.
set -eu
umask 022
cd /tmp

apt-get download runsc
dpkg-deb --extract runsc_*.deb gvisor
cp gvisor/usr/bin/runsc /run/out/runsc
mv gvisor/usr/share/doc/* /usr/share/doc/

apt-get download "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2; exit }')"
dpkg-deb --extract linux-image-*.deb linux
release=$(ls linux/usr/lib/modules)
mkdir -p /usr/lib/modules
mv "linux/usr/lib/modules/$release" /usr/lib/modules/
mv linux/usr/share/doc/* /usr/share/doc/
depmod "$release"

# The offsets are those of the kernel's Documentation/arch/x86/boot.rst. The
# payload's last four bytes hold its unpacked size.
bzimage=linux/boot/vmlinuz-$release
field() { od --address-radix=n --skip-bytes="$1" --read-bytes="$2" --format="u$2" "$bzimage"; }
start=$((($(field 0x1f1 1) + 1) * 512 + $(field 0x248 4)))
length=$(($(field 0x24c 4) - 4))
tail --bytes="+$((start + 1))" "$bzimage" | head --bytes="$length" | zstd --decompress >/run/out/kernel

modprobe --set-version="$release" --show-depends --all "$@" >modules
n=10
awk '$1 == "insmod" && !seen[$2]++ { print $2 }' modules | while read -r module; do
	xz --decompress --stdout "$module" >"/run/out/$n-$(basename "$module" .xz)"
	n=$((n + 1))
done
