# A hand-written SGEMM, from its PTX. It has bank conflicts, which --set entry=padded removes.
gpu: h100
ptx: kernels/matmul.ptx
entry: tiled
grid: [n / 64, m / 64]
block: [16, 16]
args:
  a: {type: f32, shape: [m, k]}
  b: {type: f32, shape: [k, n]}
  c: {type: f32, shape: [m, n], fill: zeros}
  m: 1024
  n: 1024
  k: 128
