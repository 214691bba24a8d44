"""What ptxas would make of a kernel, as far as that changes its time.

`predication` and `merging` keep the kernel's meaning. The other passes keep only each instruction's pipe and what it
waits for: their result is timed, and never executed.
"""
