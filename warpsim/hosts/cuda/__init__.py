"""Stands in for the CUDA runtime and driver: `client/` is loaded into the program, and the rest answers it."""
