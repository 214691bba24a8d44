# torch._scaled_mm with DeepSeek's block scales. Try --set scales=rowwise, or tensorwise.
gpu: h100
problem: {m: 1024, n: 2048, k: 2048}
types: {a: e4m3, c: bf16}
scales: {a: 1x128, b: 128x128}
