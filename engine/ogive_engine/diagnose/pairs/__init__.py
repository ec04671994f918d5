"""Whether pairs of items go together as the model expects."""
