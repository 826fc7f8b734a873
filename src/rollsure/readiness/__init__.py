"""Whether an object has reached the state that its spec asks for. Pure."""
