"""Timing against real GPUs. `python -m benchmarks.accuracy` rewrites the figures of docs/accuracy.md."""
