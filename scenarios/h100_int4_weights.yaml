# A decode step with 4-bit weights, which have a scale for every 128 along k.
# Compare with --set types.b=bf16 --set quantization=null.
gpu: h100
problem: {m: 16, n: 14336, k: 4096}
types: {a: bf16, b: s4}
quantization: {group_size: 128}
