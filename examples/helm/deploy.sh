#!/usr/bin/env bash
# Helm renders; rollsure applies, awaits and rolls back.
# Usage: deploy.sh RELEASE CHART NAMESPACE [HELM'S FLAGS]...
set -euo pipefail
release=$1 chart=$2 namespace=$3
shift 3

# Rendered first, so that nothing is deployed or pruned unless Helm succeeded.
manifests=$(helm template "$release" "$chart" -n "$namespace" --include-crds "$@")
exec rollsure deploy -f - -n "$namespace" --release "$release" --prune <<< "$manifests"
