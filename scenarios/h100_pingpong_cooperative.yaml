# Ping-pong beside cooperative, on the same tile. `warpsim sweep` runs both at each depth.
# Cooperative consumers share a tile, so the tensor cores idle while they store it. Ping-pong consumers take
# alternate tiles, and one stores while the other multiplies. The gain is largest where the epilogue is a large share.
gpu: h100
problem: {m: 4224, n: 4096, k: 1024}   # eight whole waves of tiles
types: {a: f16, b: f16, c: f16, accumulator: f32}
kernel:
  op: wgmma
  schedule: pingpong
  threadblock: [128, 128, 64]
  stages: 6
  cluster: [1, 2]      # pairs of blocks load A once, by multicast
sweep:
  problem.k: [512, 1024, 4096]
  kernel.schedule: [pingpong, cooperative]
