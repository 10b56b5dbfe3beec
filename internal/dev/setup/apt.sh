# shellcheck shell=sh
# Sourced by the scripts that change the host.

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		echo "There is no sudo here. Run this as root, then try again: $*" >&2
		return 1
	fi
}

# apt_install says what it is about to install, then does.
apt_install() {
	if ! command -v apt-get >/dev/null; then
		echo "This is not Debian or Ubuntu. Install the equivalents of: $*" >&2
		return 1
	fi
	echo "Installing system packages with apt-get: $*" >&2
	# One unreachable vendor's source must not stop packages that come from others.
	as_root apt-get -qq update >&2 || true
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=false \
		install --no-install-recommends "$@" >&2
}
