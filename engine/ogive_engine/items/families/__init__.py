"""The item response functions, a file for each family."""
