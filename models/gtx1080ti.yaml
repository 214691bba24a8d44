# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
base: v100
name: gtx1080ti
title: NVIDIA GeForce GTX 1080 Ti
compute_capability: {value: 61, source: CCCL}
timing_basis: Published microbenchmarks of boards with the same chip, and later GPUs' figures where there are none. Pascal's dual issue is not modelled. Not measured on a GTX 1080 Ti.

clock:
  boost_mhz: &boost {value: 1582, source: GPU database}
  tensor_mhz: *boost

sm:
  count: {value: 28, source: GPU database}
  instruction_bytes: {value: 11, source: "Jia et al. 2018: 8, and a control word of 8 for every three"}
  shared_bytes_per_block: {value: 49152, source: CCCL}
  l1_and_shared_bytes: {value: 147456, source: "GPU database: 48 KiB of L1, apart from shared memory"}
  carve_outs_kb: {value: [], source: "cuda_occupancy.h: shared memory has one size"}

pipes:
  uniform: &full_rate
    latency_cycles: {value: 6, source: ptxas stall counts}
    interval_cycles: {value: 1, source: ptxas stall counts}
  alu:
    <<: *full_rate
    shift_slowdown: {value: 2, source: CUDA programming guide}
  fma:
    <<: *full_rate
    integer_slowdown: {value: 3, source: "ptxas stall counts: it takes three XMADs"}
  xu:
    interval_cycles: {value: 4, source: "CUDA programming guide: 32 a cycle"}
  fp16:
    interval_cycles: &slow_half {value: 128, source: "CUDA programming guide: one f16x2 lane an SM"}
    latency_cycles: *slow_half
  fp64:
    interval_cycles: &four_lanes {value: 32, source: 4 lanes an SM}
    latency_cycles: *four_lanes

conversions:
  from_half: {value: xu, source: "CUDA programming guide: 32 a cycle"}
  f64: {value: fp64, source: "CUDA programming guide: 4 a cycle"}

tensor:
  mma: null

lsu:
  shared_latency_cycles: {value: 24, source: Accel-Sim's Titan X}
  l1_latency_cycles: {value: 82, source: Accel-Sim's Titan X}

l2:
  bytes: {value: 2883584, source: GPU database}
  latency_ns: {value: 138, source: "MT4G on a Quadro P6000: 227 cycles at 1645 MHz"}
  gb_per_s: {value: 790, source: "MT4G on a Quadro P6000, a lower bound"}

dram:
  bytes: {value: 11811160064, source: "assumed: recalled from the datasheet, and not checked"}
  bus_bits: {value: 352, source: "assumed: recalled from the datasheet, and not checked"}
  row_bytes: {value: 2048, source: "assumed: the usual page of GDDR"}
  latency_ns: {value: 114, source: "MT4G on a Quadro P6000: 415 cycles, less L2's"}
  peak_gb_per_s: {value: 484, source: GPU database}
  sustained_gb_per_s: {value: 427, source: scaled from the RTX 2080 Ti by peak}
