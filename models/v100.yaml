# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
base: a100
name: v100
title: NVIDIA V100 SXM2
compute_capability: {value: 70, source: CCCL}
timing_basis: Published microbenchmarks, and the A100's or H100's figures where there are none. Not measured on a V100.

clock:
  boost_mhz: &boost {value: 1530, source: GPU database}
  tensor_mhz: *boost

gpc:
  count: {value: 6, source: "assumed: up to 14 SMs in each"}

sm:
  defers_barriers: {value: false, source: ptxas output}
  count: {value: 80, source: GPU database}
  shared_bytes: &shared {value: 98304, source: CCCL}
  shared_bytes_per_block: *shared
  shared_bytes_reserved: {value: 0, source: CCCL}
  shared_bytes_unit: {value: 256, source: cuda_occupancy.h}
  l1_and_shared_bytes: {value: 131072, source: CUDA programming guide}

pipes:
  fp16:
    interval_cycles: {value: 2, source: ptxas stall counts}
  xu:
    latency_cycles: {value: 14, source: Jia et al. 2018}

conversions:
  to_half: {value: xu, source: "CUDA programming guide: 16 a cycle"}

tensor:
  depth_cycles: {value: 2, source: "Raihan et al.: dependent m8n8k4 steps are 10 cycles apart"}
  latency_intervals: {value: 1, source: Raihan et al.}
  mma:
    f16:
      macs_per_cycle: {value: 512, source: Raihan et al.}
      sum:
        products: {value: 4, source: Khattak and Mikaitis}
        fraction_bits: {value: 23, source: Khattak and Mikaitis}
        min_exponent_f16: {value: -19, source: MMA-Sim}
    bf16: null
    tf32: null
    f64: null
    s8: null
    s4: null
    b1: null

lsu:
  shared_latency_cycles: {value: 19, source: Jia et al. 2018}
  l1_latency_cycles: {value: 28, source: Jia et al. 2018}

l2:
  persisting_share: {value: 0, source: CUDA programming guide}
  bytes: {value: 6291456, source: GPU database}
  partitions: {value: 1, source: "RRZE gpu-benches: one level of latency"}
  latency_ns: {value: 139, source: "RRZE gpu-benches: 212 cycles"}
  gb_per_s: {value: 2389, source: "Jia et al. 2018, scaled from the PCIe board by clock"}

dram:
  bytes: {value: 17179869184, source: "assumed: recalled from the datasheet, and not checked"}
  bus_bits: {value: 4096, source: "assumed: recalled from the datasheet, and not checked"}
  latency_ns: {value: 158, source: "RRZE gpu-benches: 430 cycles at 1380 MHz, less L2's"}
  peak_gb_per_s: {value: 898, source: GPU database}
  sustained_gb_per_s: {value: 867, source: RRZE gpu-benches}

mbarrier: null
