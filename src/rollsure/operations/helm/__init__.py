"""Installs, upgrades, rolls back and uninstalls Helm releases. Helm renders, and nothing else."""
