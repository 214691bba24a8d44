# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
base: rtx3090
name: rtx4090
title: NVIDIA GeForce RTX 4090
compute_capability: {value: 89, source: CCCL}
timing_basis: Published microbenchmarks, and Ampere's or the H100's figures where there are none. Not measured on an RTX 4090.

clock:
  boost_mhz: &held {value: 2550, source: "cost-rental: GeForce boards run above their nominal boost"}
  tensor_mhz: *held

gpc:
  count: {value: 11, source: "assumed: up to 12 SMs in each"}

sm:
  count: {value: 128, source: GPU database}
  max_blocks: {value: 24, source: CCCL}

tensor:
  mma:
    fp8:
      macs_per_cycle: {value: 1024, source: "cost-rental: twice the rate into f32"}
      sum:
        products: {value: 16, source: Khattak and Mikaitis}
        fraction_bits: {value: 13, source: Khattak and Mikaitis}
        min_exponent_f32: {value: -132, source: "assumed: fp8 never reaches it"}
        min_exponent_f16: {value: -20, source: MMA-Sim}

lsu:
  l1_latency_cycles: {value: 34, source: RRZE gpu-benches on an L40}

l2:
  bytes: {value: 75497472, source: GPU database}
  latency_ns: {value: 108, source: "Luo et al. 2024: 273 cycles"}
  gb_per_s: {value: 4450, source: cost-rental}

dram:
  latency_ns: {value: 107, source: "Luo et al. 2024: 542 cycles, less L2's"}
  peak_gb_per_s: {value: 1008, source: "384 bits at 21 Gb/s"}
  sustained_gb_per_s: {value: 950, source: cost-rental}
