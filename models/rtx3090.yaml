# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
base: a100
name: rtx3090
title: NVIDIA GeForce RTX 3090
compute_capability: {value: 86, source: CCCL}
timing_basis: Published microbenchmarks, and the A100's or H100's figures where there are none. Not measured on an RTX 3090.

clock:
  boost_mhz: &held {value: 1799, source: "cost-rental: GeForce boards run above their nominal boost"}
  tensor_mhz: *held

sm:
  count: {value: 82, source: GPU database}
  max_warps: {value: 48, source: CCCL}
  max_blocks: {value: 16, source: CCCL}
  shared_bytes: {value: 102400, source: CCCL}
  shared_bytes_per_block: {value: 101376, source: CCCL}
  l1_and_shared_bytes: {value: 131072, source: CUDA programming guide}

pipes:
  fma:
    interval_cycles: {value: 1, source: ptxas stall counts}
    integer_slowdown: {value: 2, source: CUDA programming guide}
  fp16:
    latency_cycles: {value: 4, source: ptxas stall counts}
    interval_cycles: {value: 2, source: ptxas stall counts}
    bf16_slowdown: {value: 1, source: GA102 whitepaper}
  fp64:
    interval_cycles: &two_lanes {value: 64, source: 2 lanes an SM}
    latency_cycles: *two_lanes

conversions:
  from_integer: {value: alu, source: ptxas output}
  f64: {value: fp64, source: "CUDA programming guide: 2 a cycle"}

tensor:
  latency_intervals: {value: 1, source: "Luo et al. 2024: m16n8k16 into f16 takes 24 cycles on an RTX 4090"}
  f32_slowdown: {value: 2, source: cost-rental}
  mma:
    f16: &half
      macs_per_cycle: {value: 512, source: "cost-rental: twice the rate into f32"}
    bf16: *half
    tf32:
      macs_per_cycle: {value: 256, source: "cost-rental: twice the rate into f32"}
    s8:
      macs_per_cycle: {value: 1024, source: Luo et al. 2024 on an RTX 4090}
    s4:
      macs_per_cycle: {value: 2048, source: "scaled from s8: the same bits a cycle"}
    b1:
      macs_per_cycle: {value: 8192, source: "scaled from s8: the same bits a cycle"}
    f64:
      macs_per_cycle: {value: 2, source: 2 lanes an SM}

l2:
  bytes: {value: 6291456, source: GPU database}
  partitions: {value: 1, source: "RRZE gpu-benches: an A40 has one level of latency"}
  latency_ns: {value: 142, source: cost-rental}
  gb_per_s: {value: 2160, source: cost-rental}

dram:
  bytes: {value: 25769803776, source: "assumed: recalled from the datasheet, and not checked"}
  bus_bits: {value: 384, source: "assumed: recalled from the datasheet, and not checked"}
  row_bytes: {value: 2048, source: "assumed: the usual page of GDDR"}
  latency_ns: {value: 145, source: "cost-rental: 287 ns, less L2's"}
  peak_gb_per_s: {value: 936, source: GPU database}
  sustained_gb_per_s: {value: 878, source: cost-rental}
