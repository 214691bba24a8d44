# CUTLASS's multistage mma.sync GEMM, in f16 with f32 accumulators, with its main keys written out.
gpu: h100
problem: {m: 4096, n: 4096, k: 4096}
types: {a: f16, b: f16, c: f16, accumulator: f32}
layouts: {a: row, b: col}
kernel:
  op: mma
  instruction: [16, 8, 16]
  threadblock: [128, 128, 32]
  warp: [64, 64, 32]   # a tile size, so there are 2 x 2 warps
  stages: 4            # three k-tiles are on their way while the fourth is multiplied
  raster: 8            # neighbouring blocks cover a strip of 8 tiles, and share their operands in L2
data: {seed: 0}
