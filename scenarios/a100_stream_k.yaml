# Stream-K evens out a partial last wave.
# 256 tiles on 108 SMs would take three waves, the last of them mostly idle. This is the case of CUTLASS's example 47.
gpu: a100
problem: {m: 2048, n: 2048, k: 2048}
types: {a: f16, accumulator: f16}
layouts: {a: row, b: row}
kernel:
  threadblock: [128, 128, 32]
  warp: [64, 64, 32]
  stages: 4
  split_k_mode: stream_k   # compare with serial, and with serial and split_k 2
l2: warm
clock_mhz: 1005
