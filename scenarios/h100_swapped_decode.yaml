# Eight rows of A on a tile that is 8 wide, with the operands swapped. Leave kernel out to compare.
gpu: h100
problem: {m: 8, n: 6144, k: 4096}
types: bf16
kernel: {swap_ab: true, threadblock: 64x8x64, cluster: 4x1}
