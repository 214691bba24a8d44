# f32 operands on Ampere's tensor cores: cp.async fills three stages, and each fragment is rounded to tf32.
gpu: a100
problem: {m: 2048, n: 2048, k: 1024}
types: {a: f32, b: f32, c: f32}
kernel:
  op: mma                  # without it, f32 gets the exact simt kernel
  threadblock: [128, 128, 16]
  warp: [64, 64, 16]
  stages: 3
  tf32_rounding: nearest   # or truncate, as Triton does: compare the errors
