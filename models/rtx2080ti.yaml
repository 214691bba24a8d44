# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
base: t4
name: rtx2080ti
title: NVIDIA GeForce RTX 2080 Ti
timing_basis: Published microbenchmarks, and other GPUs' figures where there are none. The clock is fitted to published CUTLASS timings. Not measured on an RTX 2080 Ti.

clock:
  boost_mhz: &held {value: 1730, source: "fitted to published GEMMs; GeForce boards run above their nominal boost"}
  tensor_mhz: *held

gpc:
  count: {value: 6, source: "assumed: up to 12 SMs in each"}

sm:
  count: {value: 68, source: GPU database}

tensor:
  f32_slowdown: {value: 2, source: "published CUTLASS profiles, which reach 51 TFLOP/s"}

l2:
  bytes: {value: 5767168, source: GPU database}
  latency_ns: {value: 102, source: "MT4G: 176 cycles"}
  gb_per_s: {value: 2296, source: scaled from the V100 by SMs and clock}

dram:
  bytes: {value: 11811160064, source: "assumed: recalled from the datasheet, and not checked"}
  bus_bits: {value: 352, source: "assumed: recalled from the datasheet, and not checked"}
  peak_gb_per_s: {value: 616, source: GPU database}
  sustained_gb_per_s: {value: 544, source: MT4G}
