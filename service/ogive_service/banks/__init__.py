"""Item banks: their responses, versions, items and scores."""
