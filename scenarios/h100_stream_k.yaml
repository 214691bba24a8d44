# Stream-K on Hopper. 144 tiles on 132 SMs would take two waves. Compare with --set kernel.split_k_mode=null.
gpu: h100
problem: {m: 1536, n: 1536, k: 4096}
kernel: {op: wgmma, threadblock: 128x128x64, split_k_mode: stream_k}
