# CUTLASS's sm120 GEMM with MXFP8. Try --set scales=tensorwise: without block scales, f32 sums run at half the rate.
gpu: rtx5090
problem: {m: 1024, n: 2048, k: 2048}
types: {a: e4m3, c: bf16}
scales: mx
