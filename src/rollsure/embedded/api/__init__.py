"""The embedded API server, which decodes, defaults, validates, admits and stores objects."""
