"""Item models: their curves, parameters, constraints and priors."""
