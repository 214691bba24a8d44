# CUTLASS's sm100 GEMM. In a pair, each block holds half of B. Sweep it to see what that saves.
gpu: b200
problem: {m: 4096, n: 4096, k: 4096}
types: {a: bf16}
kernel: {op: tcgen05, threadblock: [128, 256, 64]}
sweep:
  kernel.cta_group: [1, 2]
