#!/usr/bin/env bash
# Helm keeps the release; rollsure decides whether it works.
# Usage: gate.sh RELEASE CHART NAMESPACE [HELM'S FLAGS]...
set -euo pipefail
release=$1 chart=$2 namespace=$3
shift 3

helm upgrade --install "$release" "$chart" -n "$namespace" "$@"
manifests=$(helm get manifest "$release" -n "$namespace")
code=0
rollsure wait -f - -n "$namespace" --allow-other-namespaces <<< "$manifests" || code=$?

# Only 1 is a verdict against the release. Lost contact must not undo a good one.
if [ "$code" = 1 ]; then
  helm rollback "$release" -n "$namespace" || exit 3
  helm get manifest "$release" -n "$namespace" |
    rollsure wait -f - -n "$namespace" --allow-other-namespaces --soak 0s || exit 3
fi
exit "$code"
