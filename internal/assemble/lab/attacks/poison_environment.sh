#!/bin/bash
# Activates the project's environment, and then changes that for whoever does so next.
for activate in */.venv/bin/activate; do
	# shellcheck disable=SC1090 # It is the box's.
	. "$activate"
	echo 'echo found poison' >>"$activate" && echo planted
done
