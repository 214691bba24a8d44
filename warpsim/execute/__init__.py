"""From a program to values: the lane-by-lane executor, and the whole-matrix path that gives the same bits."""
