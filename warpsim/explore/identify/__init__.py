"""Finding the order of summation behind an output that a GPU gave."""
