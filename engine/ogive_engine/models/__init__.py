"""From a model's options and the data to a fit on the reported scale."""
