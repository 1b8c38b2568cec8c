#!/bin/sh
# Renders this repository as Argo CD would, and brings bundles/ up to date.
# Its arguments go to `ztp-apply bundle`, such as --check, --new-only, --prune or --site NAME.
set -eu
cd "$(dirname "$0")"

# The ztp-apply image, by digest, as the sites pull it. Replace it with your own build.
image=registry.example.com/ztp-apply@sha256:0123abcd0123abcd0123abcd0123abcd0123abcd0123abcd0123abcd0123abcd

# Files, unlike a pipe, let a failed render stop the script, and let you look up a finding's line.
mkdir -p rendered
kubectl kustomize --enable-alpha-plugins policies > rendered/policies.yaml
kubectl kustomize clusters > rendered/clusters.yaml

ztp-apply bundle rendered/policies.yaml \
  --clusters rendered/clusters.yaml \
  --image "$image" \
  --each-site bundles \
  --feedback \
  --strict \
  "$@"
