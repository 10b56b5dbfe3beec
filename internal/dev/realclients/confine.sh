#!/bin/sh
# Runs a command with no network but loopback. Whatever it leaves running, as Codex does
# its daemons, ends with the PID namespace.
exec unshare --net --pid --mount-proc --kill-child sh -c 'ip link set lo up && "$@"; exit' confine "$@"
