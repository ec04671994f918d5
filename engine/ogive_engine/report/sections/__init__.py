"""Which tables and figures each kind of result gets, and what is said about them."""
