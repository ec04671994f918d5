"""The sums and further fits that several diagnostics share, and that a `Case` keeps."""
