#!/bin/sh
# A stranger's first minutes with an installed cofferdam. trial.sh runs this.
# Arguments go to init.
set -eux
umask 077
cd

cofferdam init --client claude-code "$@"
cofferdam doctor

mkdir notes
echo 'hello from a file' >notes/hello.txt
cofferdam call read_file path=hello.txt --root notes | grep 'hello from a file'
cofferdam call run_code 'code=import pandas; pandas.Series([1200, 34]).sum()' | grep 1234
cofferdam call run_code language=javascript 'code=console.log(1200 + 34)' | grep 1234

# The server's own metadata is a page that needs no network.
address=127.0.0.1:18765
cofferdam serve --http $address --allow-host $address --pool 1 2>server.log &
trap 'kill $!' EXIT
timeout 60 sh -c 'until grep -q "serving MCP" server.log; do sleep 1; done'
COFFERDAM_TOKEN_FILE=$HOME/.local/state/cofferdam/client.token cofferdam call --url http://$address/mcp \
	fetch_url url=http://$address/.well-known/oauth-protected-resource | grep scopes_supported

cofferdam audit verify
echo "All three tools work for $(id -un)."
