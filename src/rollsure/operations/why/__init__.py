"""`why`: says what is rolling out, stalled or degraded, and names the cause."""
