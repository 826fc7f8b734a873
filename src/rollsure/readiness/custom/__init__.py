"""The readiness of custom resources: rules for known kinds, and a generic rule for the rest."""
