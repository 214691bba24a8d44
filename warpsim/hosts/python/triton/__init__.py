"""A driver for Triton. Its own compiler makes the PTX, and a profile launches that."""
