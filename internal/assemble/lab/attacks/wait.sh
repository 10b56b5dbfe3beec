# shellcheck shell=bash
# Holds its box for as many seconds as it is given.
read -r seconds
sleep "$seconds"
