# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
base: h100
name: b200
title: NVIDIA B200
compute_capability: {value: 100, source: CCCL}
timing_basis: Published microbenchmarks, and the H100's figures where there are none. The clock under load is inferred, so set clock_mhz if you know it. Not measured on a B200.

clock:
  boost_mhz: {value: 1965, source: SemiAnalysis}
  tensor_mhz: {value: 1855, source: "NVIDIA's datasheet: the clock that its rated peaks imply"}
  tensor_droop: {value: 0.36, source: "fitted: published GEMMs on random data stop at 58% to 70% of the rated peak"}
  mma_droop_share: {value: 0.25, source: "scaled by the rates of mma.sync and tcgen05.mma"}

gpc:
  read_bytes_per_cycle: {value: 1280, source: "scaled from L2's bandwidth, over 8 GPCs"}

sm:
  count: {value: 148, source: GPU database}

pipes:
  fp16:
    latency_cycles: {value: 4, source: ptxas stall counts}
    interval_cycles: {value: 2, source: ptxas stall counts}

tensor:
  depth_cycles: {value: 4, source: "ptxas stall counts: m16n8k16 takes 20 cycles"}
  least_interval_cycles: {value: 8, source: ptxas stall counts}
  mma:
    f16: &half
      macs_per_cycle: {value: 1024, source: ptxas stall counts}
    bf16: *half
    tf32:
      macs_per_cycle: {value: 512, source: ptxas stall counts}
    s8:
      macs_per_cycle: {value: 2048, source: ptxas stall counts}
    b1:
      macs_per_cycle: {value: 16384, source: "scaled from s8: the same bits a cycle"}
    f64_m16: null
  wgmma: null
  tcgen05:
    f16:
      macs_per_cycle: {value: 4096, source: SemiAnalysis}
      sum: &sum
        products: {value: 16, source: MMA-Sim}
        fraction_bits: {value: 25, source: MMA-Sim}
        min_exponent_f32: {value: -133, source: MMA-Sim}
        min_exponent_f16: {value: -21, source: MMA-Sim}
    tf32:
      macs_per_cycle: {value: 2048, source: CUTLASS's documentation}
      sum:
        <<: *sum
        products: {value: 8, source: MMA-Sim}
    i8: &bytes
      macs_per_cycle: {value: 8192, source: SemiAnalysis}
    f8f6f4: &narrow
      <<: *bytes
      sum:
        <<: *sum
        products: {value: 32, source: MMA-Sim}
    mxf8f6f4: *narrow
    mxf4:
      macs_per_cycle: {value: 16384, source: CUTLASS's documentation}
      sum:
        <<: *sum
        products: {value: 64, source: MMA-Sim}
        group: {value: 16, source: MMA-Sim}
        fraction_bits: {value: 35, source: MMA-Sim}
        min_exponent_f32: {value: -139, source: MMA-Sim}

lsu:
  l1_latency_cycles: {value: 40, source: Dewing}
  read_bytes_per_cycle: &one_sm {value: 122, source: "SemiAnalysis: one block's GEMM loads 32 KB in 268 cycles"}

l2:
  bytes: {value: 132644864, source: Dewing}
  latency_ns: {value: 150, source: "Dewing: 295 cycles"}
  far_latency_ns: {value: 153, source: "SemiAnalysis: about 300 cycles to the other die"}
  gb_per_s: {value: 20120, source: "FlashGPU-Sim: 10,240 bytes a cycle. Gluon's published GEMM on 128x256 tiles takes 17 TB/s"}
  link_gb_per_s: {value: 5000, source: "NVIDIA's datasheet: 10 TB/s between the dies"}

dram:
  bytes: {value: 193273528320, source: NVIDIA's datasheet}
  bus_bits: {value: 8192, source: "assumed: eight stacks of HBM"}
  latency_ns: {value: 211, source: "Dewing: 860 cycles, less L2's and half a trip to the other die"}
  peak_gb_per_s: {value: 7700, source: NVIDIA's datasheet}
  sustained_gb_per_s: {value: 7260, source: SemiAnalysis}
  channel_gb_per_s: {value: 30.08, source: "assumed: the peak, over 256 pseudo channels"}
  banks: {value: 5880, source: scaled from the H100 by bandwidth}

cluster:
  lone_sms: {value: 0, source: "assumed: the sizes of GPCs vary from card to card"}

tma:
  start_cycles: {value: 90, source: "fitted: SemiAnalysis's GEMMs of one block with two to four stages"}
  load_bytes_per_cycle: *one_sm

wgmma: null

tcgen05:
  issue_cycles: {value: 8, source: FlashGPU-Sim}
  queue: {value: 5, source: FlashGPU-Sim}
  pair_queue: {value: 16, source: FlashGPU-Sim}
  latency_cycles: {value: 42, source: "SemiAnalysis: 104 cycles with the wait, less mbarrier.wake_cycles"}
  pair_cycles: {value: 34, source: SemiAnalysis}
  copy_cycles: {value: 231, source: "FlashGPU-Sim: 335 cycles with the commit and the wait"}
  access_cycles: {value: 10, source: FlashGPU-Sim}
  access_bytes_per_cycle: {value: 256, source: FlashGPU-Sim}
  allocate_cycles: {value: 50, source: "assumed: about two accesses to shared memory"}

launch_control:
  latency_cycles: {value: 290, source: FlashGPU-Sim}
