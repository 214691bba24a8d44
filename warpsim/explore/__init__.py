"""Many kernels at once: sweeps, the tuner, and the search for kernels that fit."""
