"""CUTLASS 2.x's GemmUniversal: a main loop around a warp-level product, and an epilogue through shared memory."""
