"""Timing against real GPUs. `python -m benchmarks.accuracy` rewrites the errors in the manual."""
