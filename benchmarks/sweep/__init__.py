"""Time and memory on shapes drawn at random, which nobody has tuned to."""
