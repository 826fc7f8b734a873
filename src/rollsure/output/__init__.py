"""Output: events and reports as text, for people and for programs."""
