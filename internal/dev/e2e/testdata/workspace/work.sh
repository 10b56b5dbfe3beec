#!/bin/bash
# Uses the usual tools on the copy of the repository that TestWorkspace makes.
set -eu
cd shop
echo "status: $(git status --short)."
echo "owners: $(find . -printf '%u\n' | sort -u)" = "$(id -un)"
stat -c '%n %a %Y' tool.sh
node_modules/.bin/tool
sqlite3 wal.db 'select sum(n) from stock'
python3 -m pytest -q | tail -n 1
sed -i 's/a - b/a + b/' calc.py
make
git diff --stat
