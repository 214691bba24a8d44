# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
base: rtx4090
name: rtx5090
title: NVIDIA GeForce RTX 5090
compute_capability: {value: 120, source: CCCL}
timing_basis: Published microbenchmarks, and the RTX 4090's or H100's figures where there are none. Its power limit can hold long GEMMs below this clock, so set clock_mhz if you know it. Not measured on an RTX 5090.

clock:
  boost_mhz: &held {value: 2821, source: "cost-rental: GeForce boards run above their nominal boost"}
  tensor_mhz: *held

sm:
  count: {value: 170, source: GPU database}
  barrier_cycles: {value: 12, source: "cost-rental: 29 cycles for eight warps, as on an H100"}
  barriers_per_block_slot: {value: 1, source: cuda_occupancy.h}

tensor:
  depth_cycles: {value: 19, source: "cost-rental: m16n8k16 takes 35 cycles"}
  least_interval_cycles: {value: 16, source: ptxas stall counts}
  mma:
    f16: &half
      sum: &sum
        products: {value: 16, source: MMA-Sim}
        fraction_bits: {value: 25, source: MMA-Sim}
        min_exponent_f32: {value: -133, source: MMA-Sim}
        min_exponent_f16: {value: -21, source: MMA-Sim}
    bf16: *half
    tf32:
      sum:
        <<: *sum
        products: {value: 8, source: MMA-Sim}
    fp8:
      sum: &narrow
        <<: *sum
        products: {value: 32, source: MMA-Sim}
    s4: null
    mxf8:
      macs_per_cycle: {value: 1024, source: "Mao, on an RTX 5080"}
      sum: *narrow
    mxf6:
      macs_per_cycle: {value: 512, source: "Mao, on an RTX 5080"}
      sum: *narrow
    mxf4:
      macs_per_cycle: {value: 2048, source: "Mao, on an RTX 5080"}
      sum:
        <<: *sum
        products: {value: 64, source: MMA-Sim}
        group: {value: 16, source: MMA-Sim}
        fraction_bits: {value: 35, source: MMA-Sim}
        min_exponent_f32: {value: -139, source: MMA-Sim}

lsu:
  l1_latency_cycles: {value: 44, source: Dewing}

l2:
  bytes: {value: 100663296, source: GPU database}
  latency_ns: {value: 128, source: "Dewing: 360 cycles"}
  gb_per_s: {value: 6200, source: cost-rental}

dram:
  bytes: {value: 34359738368, source: NVIDIA's datasheet}
  bus_bits: {value: 512, source: GPU database}
  latency_ns: {value: 204, source: "Dewing: 936 cycles, less L2's"}
  peak_gb_per_s: {value: 1792, source: "512 bits at 28 Gb/s"}
  sustained_gb_per_s: {value: 1690, source: cost-rental}

cluster:
  signal_cycles: {value: 54, source: as h100}
  start_cycles: {value: 250, source: as h100}
  packet_cycles: {value: 1.2, source: as h100}
  crowded_packet_cycles: {value: 3.5, source: as h100}
  lone_sms: {value: 0, source: "assumed: every GPC is whole enough for a cluster"}

tma:
  fence_cycles: {value: 52, source: as h100}
  start_cycles: {value: 3, source: as h100}
  copy_cycles: {value: 16, source: as h100}
  read_cycles: {value: 69, source: as h100}
  load_bytes_per_cycle: {value: 64, source: "assumed: the rate of the SM's port"}
  store_bytes_per_cycle: {value: 32, source: as h100}
  multicast_cost: {value: 1.128, source: as h100}
  late_share: {value: 0.35, source: as h100}
  fill_rows_per_ns: {value: 35, source: as h100}
  queue: {value: 32, source: as h100}
  unaligned_lookups: {value: 1.5, source: as h100}
  fill_lines: {value: 8, source: as h100}

launch_control:
  latency_cycles: {value: 290, source: "FlashGPU-Sim, on a B200"}
