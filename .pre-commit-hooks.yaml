- id: rollsure-check
  name: rollsure check
  description: Finds rollout pitfalls in Kubernetes manifests.
  language: python
  entry: rollsure check
  # The rules compare objects with one another, so they read the release, not the changed files.
  args: [-R, -f, k8s]
  pass_filenames: false
  types_or: [yaml, json]
