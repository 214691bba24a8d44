"""From a program to a trace: block dispatch, SMs, and the memory system. It knows nothing of GEMM."""
