# Turing's int8 tensor cores. There is no cp.async yet, so the next k-tile waits in registers.
gpu: t4
problem: {m: 2048, n: 2048, k: 1024}
types: {a: s8, b: s8, c: s32}
kernel:
  op: mma
  instruction: [8, 8, 16]
  threadblock: [128, 128, 64]
  warp: [64, 64, 64]
  stages: 2
