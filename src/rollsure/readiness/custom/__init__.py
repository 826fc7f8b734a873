"""Readiness of custom resources: a rule for the kind where there is one, else the generic rule."""
