"""kubectl's rollout verbs, and its edits with a gate."""
