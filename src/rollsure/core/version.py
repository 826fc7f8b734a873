__version__ = "0.1.0"
USER_AGENT = f"rollsure/{__version__}"
"""--verify leaves the lines with this out of a pod's access log."""
