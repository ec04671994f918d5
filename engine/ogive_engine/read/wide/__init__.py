"""Tables with a column per item, which is how people keep scores by hand."""
