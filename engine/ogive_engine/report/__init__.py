"""A result as one HTML page: words (`verdict`), `tables` and `figures`, arranged by `sections`."""
