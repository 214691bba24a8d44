# A mixture of experts: each group of A's rows is multiplied by a B of its own, all in one launch.
gpu: h100
groups: [700, 310, 512, 0, 1040, 620, 388, 526]
problem: {n: 2048, k: 1024}
types: bf16
