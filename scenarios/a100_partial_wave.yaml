# A partial last wave: 256 tiles on an A100's 108 SMs.
gpu: a100
problem: {m: 2048, n: 2048, k: 2048}
kernel:
  threadblock: [128, 128, 32]   # two blocks fit an SM, so 216 start at once and 40 are left over
