# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
base: rtx3090
name: a10
title: NVIDIA A10
timing_basis: The RTX 3090's figures, scaled. The clock under its 150 W limit is fitted to long FP32 GEMMs, so set clock_mhz if you know it. Not measured on an A10.

clock:
  boost_mhz: &held {value: 1200, source: "fitted to one published GEMM; its boost is 1695"}
  tensor_mhz: *held

gpc:
  count: {value: 6, source: "assumed: up to 12 SMs in each"}

sm:
  count: {value: 72, source: GPU database}

tensor:
  f32_slowdown: {value: 1, source: PipeWeave on an A40}

l2:
  gb_per_s: {value: 2035, source: scaled from the RTX 3090 by boost clock}

dram:
  peak_gb_per_s: {value: 600, source: GPU database}
