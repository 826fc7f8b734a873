"""The `kubectl rollout` commands, and the edits `set` and `scale`."""
