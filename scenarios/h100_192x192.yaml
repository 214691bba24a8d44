# 256 tiles of 192x192 nearly fill two waves, where 288 of 128x256 need three. Leave kernel out to compare.
gpu: h100
problem: {m: 3072, n: 3072, k: 3072}
types: bf16
kernel: {threadblock: 192x192x64, schedule: cooperative, cluster: 2x1}
