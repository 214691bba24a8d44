# 16-bit activations by 8-bit weights: dp2a takes two halves of A and two of B's four bytes, .lo and then .hi.
gpu: gtx1080ti
problem: {m: 1024, n: 1024, k: 512}
types: {a: s16, b: s8, c: s32}
kernel:
  op: dp2a
  threadblock: [128, 128, 16]
  warp: [32, 64, 16]
