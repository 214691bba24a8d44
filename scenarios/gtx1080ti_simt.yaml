# SGEMM without tensor cores: each lane keeps an 8 x 8 tile of D, and does 64 FMAs for every k.
gpu: gtx1080ti
problem: {m: 1024, n: 1024, k: 512}
types: {a: f32, b: f32, c: f32}
layouts: {a: row, b: row}   # A is transposed on its way into shared memory
kernel:
  op: simt
  threadblock: [128, 128, 8]
  warp: [32, 64, 8]         # 4 x 8 lanes
  shared_layout: padded     # with plain, the transposing stores conflict eight ways
