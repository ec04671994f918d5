"""Jobs: their life cycle, and what can be read from or done with their results."""
