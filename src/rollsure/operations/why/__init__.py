"""`rollsure why`: what is rolling out, stalled or degraded, and the cause."""
