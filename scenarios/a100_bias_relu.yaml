# A linear layer, relu(x W + bias), on Ampere's multistage kernel.
gpu: a100
problem: {m: 2048, n: 3072, k: 768}
types: {a: bf16, b: bf16, c: bf16}
kernel:
  threadblock: [128, 128, 32]
  warp: [64, 64, 32]
  stages: 4
epilogue:
  bias: true         # C is one row of n values
  activation: relu
