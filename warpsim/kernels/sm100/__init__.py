"""CUTLASS 3's sm100 GEMM: one thread multiplies into tensor memory, for one block or for a pair."""
