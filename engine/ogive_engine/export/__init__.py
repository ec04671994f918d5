"""Results as flat tables, and item parameters back from them."""
