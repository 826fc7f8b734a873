"""Files to objects, each with its file and line, exactly as kubectl would read them."""
