# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
base: h100
name: a100
title: NVIDIA A100 SXM4 40GB
compute_capability: {value: 80, source: CCCL}
timing_basis: Published microbenchmarks, and the H100's figures where there are none. Not measured on an A100.

clock:
  boost_mhz: {value: 1410, source: GPU database}
  tensor_mhz: {value: 1394, source: cost-rental}
  tensor_droop: {value: 0, source: "assumed: the clock above is already that of a busy chip"}
  mma_droop_share: {value: 1, source: "assumed: it has no wgmma"}

# The model has the full chip's 8 GPCs, though some boards have 7. Those load L2's partitions unevenly, but `l2.gb_per_s`
# was measured on a board, so it already includes that loss.

sm:
  count: {value: 108, source: GPU database}
  shared_bytes: {value: 167936, source: CCCL}
  shared_bytes_per_block: {value: 166912, source: CCCL}
  l1_and_shared_bytes: {value: 196608, source: CUDA programming guide}
  barriers_per_block_slot: null
  barrier_cycles: {value: 21, source: "cost-rental: 38 cycles for eight warps"}

pipes:
  fma:
    interval_cycles: {value: 2, source: ptxas stall counts}
    integer_slowdown: {value: 1, source: CUDA programming guide}
  fp16:
    latency_cycles: {value: 6, source: ptxas stall counts}
    bf16_slowdown: {value: 2, source: "A100 whitepaper: 39 TFLOP/s, and 78 in f16"}
  fp64:
    interval_cycles: {value: 4, source: 32 lanes an SM}

conversions:
  from_integer: {value: xu, source: ptxas output}

tensor:
  depth_cycles: {value: 8, source: "cost-rental: m16n8k16 takes 24 cycles"}
  metadata_cycles: {value: 0, source: "A100 whitepaper: sparsity doubles the rate"}
  mma:
    f16: &half
      macs_per_cycle: {value: 1024, source: Luo et al. 2024}
      sum: &sum
        products: {value: 8, source: Khattak and Mikaitis}
        fraction_bits: {value: 24, source: Khattak and Mikaitis}
        min_exponent_f32: {value: -132, source: MMA-Sim}
        min_exponent_f16: {value: -20, source: MMA-Sim}
    bf16: *half
    tf32:
      macs_per_cycle: {value: 512, source: Luo et al. 2024}
      sum:
        <<: *sum
        products: {value: 4, source: Khattak and Mikaitis}
    s8:
      macs_per_cycle: {value: 2048, source: Luo et al. 2024}
    s4:
      macs_per_cycle: {value: 4096, source: A100 whitepaper}
    b1:
      macs_per_cycle: {value: 16384, source: A100 whitepaper}
    f64_m16: null
  wgmma: null

lsu:
  read_bytes_per_cycle: {value: 64, source: A100 whitepaper}

l2:
  merge_window_ns: {value: 0, source: "assumed: only the H100 is known to merge reads that hit"}
  bytes: {value: 41943040, source: GPU database}
  latency_ns: {value: 146, source: RRZE gpu-benches}
  far_latency_ns: {value: 106, source: Luo et al. 2025}
  gb_per_s: {value: 4210, source: cost-rental}
  link_gb_per_s: {value: 770, source: scaled from the H100 by clock}

dram:
  bytes: {value: 42949672960, source: "assumed: recalled from the datasheet, and not checked"}
  latency_ns: {value: 189, source: Luo et al. 2025}
  peak_gb_per_s: {value: 1555, source: NeuSight}
  sustained_gb_per_s: {value: 1500, source: RRZE gpu-benches}

cluster: null
tma: null
wgmma: null
