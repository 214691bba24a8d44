"""Prints a kernel as the C++ that instantiates it in CUTLASS."""
