"""GPU models, and what fits on them."""
