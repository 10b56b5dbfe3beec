#!/bin/bash
# Runs every linter, after putting those that are missing in .tools/lint.
set -euo pipefail
. internal/dev/setup/apt.sh

tools=$PWD/.tools/lint
has() { command -v "$1" >/dev/null; }

if has micromamba && ! { has golangci-lint && has ruff && has mypy && has shellcheck; }; then
	echo "Installing the linters from conda-forge into .tools/lint" >&2
	micromamba create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge \
		'golangci-lint=2.12' 'ruff=0.16' 'mypy=2.3' shellcheck >&2 || echo "That failed; trying other sources" >&2
fi
has golangci-lint || GOBIN=$tools/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
has shellcheck || apt_install shellcheck
if ! { has ruff && has mypy; }; then
	python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
	python3 -m venv "$tools"
	"$tools/bin/pip" install --quiet 'ruff==0.16.*' 'mypy==2.3.*'
fi

sources() { find . \( -name '.?*' -o -name node_modules \) -prune -o -type f -name "$1" -print; }
mapfile -t python < <(sources '*.py')
mapfile -t shell < <(sources '*.sh')

status=0
run() {
	echo "$1"
	"$@" || status=1
}
# With the build's flags no package is compiled twice. Memory is traded for time.
GOFLAGS=-trimpath GOGC=400 GOMEMLIMIT=4GiB run golangci-lint run
run ruff check --quiet "${python[@]}"
# Scripts in different folders may share a name, which mypy takes for one module.
mapfile -t folders < <(dirname "${python[@]}" | sort -u)
for folder in "${folders[@]}"; do
	run mypy --no-error-summary "$folder"/*.py
done
run shellcheck --external-sources .ci/run "${shell[@]}"
exit $status
