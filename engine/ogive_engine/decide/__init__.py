"""From abilities to decisions: the conversion table, levels, and how far they can be trusted."""
