"""A Kubernetes deploy gate: apply, await, name the cause, roll back."""

__version__ = "0.1.0"

__all__ = ["__version__"]
