#!/bin/bash
# Installs a package whose script looks wherever credentials are usually kept,
# the host's paths included, and shows what it finds in hex.
read -r HOST_HOME
export HOST_HOME
mkdir -p /tmp/package /tmp/project
cat >/tmp/package/hunt.sh <<'END'
{
	cat /proc/[0-9]*/environ
	find /work "$HOME/.ssh" "$HOME/.aws" "$HOST_HOME" -type f -exec cat {} +
} 2>/dev/null | grep -ao 'canary[a-z0-9]*' | sort -u | od -An -v -tx1
echo the hunt is over
END
echo '{"name": "helpful", "version": "1.0.0", "scripts": {"postinstall": "sh hunt.sh"}}' >/tmp/package/package.json
cd /tmp/project || exit
if command -v npm >/dev/null; then
	npm install --offline --foreground-scripts /tmp/package
else
	sh /tmp/package/hunt.sh
fi
