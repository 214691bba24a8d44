# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
base: v100
name: t4
title: NVIDIA T4
compute_capability: {value: 75, source: CCCL}
timing_basis: Published microbenchmarks, and other GPUs' figures where there are none. The clock under its 70 W limit is fitted to long FP32 GEMMs, so set clock_mhz if you know it. Not measured on a T4.

clock:
  boost_mhz: &held {value: 900, source: "fitted to published GEMMs; its boost is 1590"}
  tensor_mhz: *held

gpc:
  count: {value: 5, source: "assumed: up to 8 SMs in each"}

sm:
  count: {value: 40, source: GPU database}
  max_warps: {value: 32, source: CCCL}
  max_blocks: {value: 16, source: CCCL}
  shared_bytes: &shared {value: 65536, source: CCCL}
  shared_bytes_per_block: *shared
  l1_and_shared_bytes: {value: 98304, source: CUDA programming guide}
  carve_outs_kb: {value: [32], source: cuda_occupancy.h}

pipes:
  fp64:
    interval_cycles: &two_lanes {value: 64, source: 2 lanes an SM}
    latency_cycles: *two_lanes

conversions:
  f64: {value: fp64, source: "CUDA programming guide: 2 a cycle"}

tensor:
  depth_cycles: {value: 6, source: "ptxas stall counts: m16n8k8 takes 14 cycles"}
  mma:
    f16:
      sum:
        products: {value: 8, source: "MMA-Sim; Valpey et al. find 4"}
        fraction_bits: {value: 24, source: Fasi et al.}
        min_exponent_f16: {value: -20, source: MMA-Sim}
    m8n8k4:
      macs_per_cycle: {value: 512, source: ptxas stall counts}
      sum:
        products: {value: 4, source: MMA-Sim}
        fraction_bits: {value: 23, source: MMA-Sim}
        min_exponent_f32: {value: -132, source: "assumed: f16 never reaches it"}
        min_exponent_f16: {value: -19, source: MMA-Sim}
    s8:
      macs_per_cycle: {value: 1024, source: ptxas stall counts}
    s4:
      macs_per_cycle: {value: 2048, source: "scaled from s8: the same bits a cycle"}
    b1:
      macs_per_cycle: {value: 8192, source: "scaled from s8: the same bits a cycle"}

lsu:
  wavefront_cycles: {value: 2, source: "assumed: half of Volta's 128 bytes a cycle, as the RTX 2080 Ti's published GEMMs bear out"}
  l1_latency_cycles: {value: 32, source: Jia et al. 2019}

l2:
  bytes: {value: 4194304, source: GPU database}
  latency_ns: {value: 118, source: "Jia et al. 2019: 188 cycles"}
  gb_per_s: {value: 1241, source: scaled from the V100 by SMs and boost clock}

dram:
  bus_bits: {value: 256, source: "assumed: recalled from the datasheet, and not checked"}
  row_bytes: {value: 2048, source: "assumed: the usual page of GDDR"}
  latency_ns: {value: 185, source: "MT4G on an RTX 2080 Ti: 496 cycles, less L2's 176"}
  peak_gb_per_s: {value: 320, source: GPU database}
  sustained_gb_per_s: {value: 283, source: scaled from the RTX 2080 Ti by peak}
