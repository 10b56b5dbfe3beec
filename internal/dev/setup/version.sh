#!/bin/sh
# Prints the version of this checkout, in a form that Debian accepts.
set -eu

if tag=$(git describe --tags --match 'v[0-9]*' 2>/dev/null); then
	echo "${tag#v}" | tr - +
elif commit=$(git log -1 --date=format:%Y%m%d --format=%cd.%h 2>/dev/null); then
	echo "0.1.0+git$commit"
else
	echo 0.1.0
fi
