# NVFP4: e2m1 operands, with an e4m3 scale for every 16 along k. Try --set scales=mx for MXFP4.
gpu: b200
problem: {m: 1024, n: 2048, k: 2048}
types: {a: e2m1, c: bf16}
scales: nvfp4
