"""Microbenchmarks that measure a real GPU, and the model that follows from them. Nothing else needs a GPU."""
