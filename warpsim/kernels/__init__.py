"""From a scenario to a warp program: CUTLASS's GEMM kernels."""
