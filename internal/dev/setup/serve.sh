#!/bin/bash
# What `make serve` does once the binaries are built. The arguments are those of
# `cofferdam serve`.
set -euo pipefail

cofferdam=$PWD/bin/cofferdam
address=127.0.0.1:8765
listen=(--http "$address")
common=() # the flags that decide which keys and which snapshot are used
scheme=http

args=("$@")
for ((i = 0; i < ${#args[@]}; i++)); do
	flag=${args[i]%%=*}
	value=${args[i]#*=}
	[[ ${args[i]} == *=* ]] || value=${args[i + 1]:-}
	case $flag in
	--http) address=$value listen=() ;;
	--home | --cache) common+=("$flag" "$value") ;;
	--driver) export COFFERDAM_DRIVER=$value ;;
	--tls-cert) scheme=https ;;
	esac
done
[[ $address != :* ]] || address=127.0.0.1$address

"$cofferdam" "${common[@]}" image build
token=$("$cofferdam" "${common[@]}" token new)

cat <<END

A token for all three tools, good for 24 hours:

$token

A client config to paste:

{
  "mcpServers": {
    "cofferdam": {
      "type": "http",
      "url": "$scheme://$address/mcp",
      "headers": { "Authorization": "Bearer $token" }
    }
  }
}

No folder and no host is granted by default. To grant this folder and the web:

make serve ARGS="--allow-host '*' ${common[*]}${common:+ }$(printf %q "$PWD")"

END
exec "$cofferdam" serve "${listen[@]}" "$@"
