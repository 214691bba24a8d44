"""Index maths: GEMM shapes, CuTe layouts and swizzles."""
