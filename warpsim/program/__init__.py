"""The warp program: the one description of a kernel that is both executed and timed."""
