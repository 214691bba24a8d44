# A toy whose whole timeline can be read: one SM, one block, two warps and three k-tiles.
# Run it with --listing for the program, and with --out DIR for the plots.
gpu: {base: t4, sm: {count: 1}}
problem: {m: 32, n: 16, k: 48}
types: {a: f16, b: f16, c: f32, accumulator: f32}
kernel:
  op: mma
  instruction: [16, 8, 8]
  threadblock: [32, 16, 16]
  warp: [16, 16, 16]   # two steps along k, of two instructions each
  stages: 2            # each trip loads the next k-tile, multiplies this one, and waits for the load
data: {distribution: integers}   # small whole numbers, so that D can be checked by hand
