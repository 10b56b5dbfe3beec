#!/bin/sh
# Installs the shell completions under the given share folder.
set -eu

from=cmd/cofferdam/completion
install -D -m 644 $from/cofferdam.bash "$1/bash-completion/completions/cofferdam"
install -D -m 644 $from/cofferdam.zsh "$1/zsh/site-functions/_cofferdam"
install -D -m 644 $from/cofferdam.fish "$1/fish/vendor_completions.d/cofferdam.fish"
