# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
base: rtx3090
name: a6000
title: NVIDIA RTX A6000
timing_basis: The RTX 3090's figures, scaled, at the board's boost clock. Its 300 W limit can hold long GEMMs below that, so set clock_mhz if you know it. Not measured on an RTX A6000.

clock:
  boost_mhz: &boost {value: 1800, source: NVIDIA's datasheet}
  tensor_mhz: *boost

sm:
  count: {value: 84, source: NVIDIA's datasheet}

tensor:
  f32_slowdown: {value: 1, source: "NVIDIA's datasheet: 154.8 TFLOP/s"}

dram:
  bytes: {value: 51539607552, source: "assumed: recalled from the datasheet, and not checked"}
  peak_gb_per_s: {value: 768, source: NVIDIA's datasheet}
