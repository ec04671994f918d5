"""From a file's bytes to a `Table` of text, whatever its format."""
