# fp8's error as K grows, with and without promotion.
#   warpsim sweep h100_fp8_promotion --values matrix --metric relative_error
# wgmma keeps only 13 fraction bits of an fp8 sum and truncates the rest, so fast accumulation drifts toward zero.
# Promotion, the default, adds the sums to f32 totals every four instructions, and starts them again.
gpu: h100
problem: {m: 256, n: 256, k: 16384}
types: {a: e4m3, b: e4m3, c: f32, accumulator: f32}
kernel:
  op: wgmma
  threadblock: [128, 128, 128]
data: {distribution: uniform}
sweep:
  problem.k: [256, 1024, 4096, 16384]
  kernel.promote_every: [never, 4]
