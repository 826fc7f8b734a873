"""The commands, grouped as in `api`. A module is imported only when one of its commands runs."""
