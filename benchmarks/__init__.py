"""warpsim's speed and accuracy. Run each from the repository's root, as python -m benchmarks.NAME.

A benchmark reports what it measures. Where it also has a limit, that is set well short of the measured figure, and
the status is 1 only after a regression.
"""
