"""Products as torch operators, with their derivatives."""
