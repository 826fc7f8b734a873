"""Why an object is not ready, and when that fails the gate. Pure."""
