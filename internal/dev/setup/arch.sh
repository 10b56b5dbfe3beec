# shellcheck shell=sh
# Sourced by the scripts that name an architecture.

# go_name turns the kernel's name into that of Go and Debian, or into nothing.
go_name() {
	case $1 in
	x86_64) echo amd64 ;;
	aarch64) echo arm64 ;;
	esac
}

kernel_name() { if [ "$1" = arm64 ]; then echo aarch64; else echo x86_64; fi; }

qemu_package() { if [ "$1" = arm64 ]; then echo qemu-system-arm; else echo qemu-system-x86; fi; }
