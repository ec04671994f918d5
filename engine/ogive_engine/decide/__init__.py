"""What an office decides from a fit: levels, the choice of model, and whether items are fair."""
