# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
base: rtx4090
name: l4
title: NVIDIA L4
timing_basis: The RTX 4090's figures, scaled. The clock under its 72 W limit is fitted to long FP32 GEMMs, so set clock_mhz if you know it. Not measured on an L4.

clock:
  boost_mhz: &held {value: 1100, source: "fitted to published GEMMs; its boost is 2040"}
  tensor_mhz: *held

gpc:
  count: {value: 5, source: "assumed: up to 12 SMs in each"}

sm:
  count: {value: 58, source: NeuSight}

tensor:
  f32_slowdown: {value: 1, source: "assumed: only GeForce boards are slowed"}

l2:
  bytes: {value: 50331648, source: GPU database}
  latency_ns: {value: 134, source: scaled from the RTX 4090 by boost clock}
  gb_per_s: {value: 1613, source: scaled from the RTX 4090 by SMs and boost clock}

dram:
  bus_bits: {value: 192, source: "assumed: recalled from the datasheet, and not checked"}
  latency_ns: {value: 141, source: "RRZE gpu-benches on an L40: 624 cycles, less L2's"}
  peak_gb_per_s: {value: 300, source: GPU database}
