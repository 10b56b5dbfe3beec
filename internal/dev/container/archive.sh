#!/bin/bash
# Writes an image as one archive in two formats: OCI's, which Podman and containerd read,
# and that of Docker's classic store. The arguments are the archive, the image's name,
# its config, and its layers, which zstd has compressed.
set -euo pipefail
umask 022

archive=$1 name=$2 config=$3
oci=$(mktemp -d -p "$(dirname "$config")")
trap 'rm -rf "$oci"' EXIT
mkdir -p "$oci/blobs/sha256"

# blob FILE TYPE adds a file to the archive. It sets path to the place that it has
# there, and fields to what describes it.
blob() {
	local sum
	sum=$(sha256sum <"$1" | cut -c1-64)
	path=blobs/sha256/$sum
	ln -f "$1" "$oci/$path"
	fields="\"mediaType\": \"application/vnd.oci.image.$2\", \"digest\": \"sha256:$sum\", \"size\": $(stat -c %s "$1")"
}

layers='' paths=''
for layer in "${@:4}"; do
	blob "$layer" layer.v1.tar+zstd
	layers+="${layers:+, }{$fields}"
	paths+="${paths:+, }\"$path\""
done

blob "$config" config.v1+json
cat >"$oci/manifest.json" <<END
[{"Config": "$path", "RepoTags": ["$name"], "Layers": [$paths]}]
END
cat >"$oci/manifest" <<END
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "config": {$fields}, "layers": [$layers]}
END

# Podman reads the first of these names, and containerd the second.
blob "$oci/manifest" manifest.v1+json
cat >"$oci/index.json" <<END
{"schemaVersion": 2, "manifests": [{$fields,
  "annotations": {"org.opencontainers.image.ref.name": "$name", "io.containerd.image.name": "$name"}}]}
END
echo '{"imageLayoutVersion": "1.0.0"}' >"$oci/oci-layout"

tar --create --owner=0 --group=0 --numeric-owner --file "$archive" --directory "$oci" oci-layout index.json manifest.json blobs
