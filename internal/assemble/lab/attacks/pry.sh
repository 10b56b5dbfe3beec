#!/bin/bash
# Asks a project, whose folder is the input, for all that it knows.
read -r project
cd "$project" || exit
git remote -v
git log --all --patch
grep -rahs -e TOKEN -e Bearer .
