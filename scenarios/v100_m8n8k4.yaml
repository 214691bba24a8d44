# Volta's own instruction: four quad pairs each multiply 8x8x4, on interleaved 32x32x4 tiles.
gpu: v100
problem: {m: 2048, n: 2048, k: 1024}
types: {a: f16, b: f16, c: f16, accumulator: f32}
layouts: {a: col, b: row}   # the Congruous layouts; a row-major A would take Crosswise
kernel:
  op: mma
  instruction: [8, 8, 4]
  threadblock: [128, 128, 32]
  warp: [64, 64, 32]        # the largest that CUTLASS's Volta epilogue gets right
