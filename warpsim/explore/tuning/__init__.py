"""The tuner's parts: the kernels that it proposes, their estimated times, and the race that times them."""
