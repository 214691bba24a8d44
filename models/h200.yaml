# docs/gpu-models.md explains each key, and lists the sources that are cited here by name.
base: h100
name: h200
title: NVIDIA H200 SXM
timing_basis: The H100's figures, with published ones for its memory.

l2:
  bytes: {value: 62914560, source: what the driver reports}

dram:
  peak_gb_per_s: {value: 4890, source: GPU database}
  sustained_gb_per_s: {value: 3888, source: RRZE gpu-benches}
