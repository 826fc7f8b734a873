"""Readiness: whether an object has reached the state that its spec asks for. It is pure."""
