"""What users ask for and what they get back. The API exposes these same classes."""
