# shellcheck shell=bash
# Sourced by the scripts that run outside clients and peers, which need Node 22.
# Debian 13 lacks it.

PATH=$PWD/.tools/node/bin:$PATH

# from_conda NAME PACKAGE installs a package from conda-forge into .tools/NAME.
from_conda() {
	if ! command -v micromamba >/dev/null; then
		echo "This needs $2 on PATH, or micromamba to install it with." >&2
		return 1
	fi
	echo "Installing $2 from conda-forge into .tools/$1" >&2
	micromamba create --yes --quiet --prefix "$PWD/.tools/$1" --override-channels --channel conda-forge "$2" >&2
	hash -r
}

# node_packages FOLDER installs Node if need be, and the packages that the folder's lock file names.
node_packages() {
	node -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null || from_conda node 'nodejs=22'
	if [ ! "$1/node_modules/.package-lock.json" -nt "$1/package-lock.json" ]; then
		(cd "$1" && npm ci --loglevel=error)
	fi
}
