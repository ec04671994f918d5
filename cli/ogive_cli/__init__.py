"""The `ogive` command, which wires the other packages together."""
