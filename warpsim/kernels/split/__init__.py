"""Kernels whose blocks share a tile of D through a workspace: parallel split-K and stream-K."""
