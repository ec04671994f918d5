"""What the verdict and the terminal say in words, a file for each topic."""
