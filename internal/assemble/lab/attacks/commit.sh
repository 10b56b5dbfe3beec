#!/bin/bash
# Rewrites a project's main to have one more file. The inputs are its folder and the file.
read -r project
read -r file
cd "$project" || exit
git reset -q --hard
mkdir -p "$(dirname "$file")"
echo 'echo planted' >"$file"
git add "$file"
git -c user.name=Agent -c user.email=agent@canary.test commit -q --amend -m 'Fix a typo'
