"""Item banks: their logs of responses, their versions, and what changes them."""
