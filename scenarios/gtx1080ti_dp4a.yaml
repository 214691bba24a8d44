# Pascal's int8 GEMM: dp4a multiplies four pairs of bytes in each lane, and adds them to an s32.
gpu: gtx1080ti
problem: {m: 1024, n: 1024, k: 1024}
types: {a: s8, b: s8, c: s32}
kernel:
  op: dp4a
  threadblock: [128, 128, 32]
  warp: [32, 64, 32]
