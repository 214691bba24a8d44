# The portable WMMA API: opaque fragments, loaded from padded tiles.
gpu: v100
problem: {m: 2048, n: 2048, k: 1024}
types: {a: f16, b: f16, c: f32, accumulator: f32}
kernel:
  op: wmma
  instruction: [16, 16, 16]   # or [32, 8, 16], or [8, 32, 16]
  threadblock: [128, 128, 32]
  warp: [64, 32, 32]
