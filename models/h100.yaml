# docs/gpu-models.md explains each key, and lists the sources that are cited here by name.
name: h100
title: NVIDIA H100 SXM 80GB
compute_capability: {value: 90, source: CCCL}
timing_basis: Published microbenchmarks, checked against GEMMs recorded on an H100.

clock:
  boost_mhz: {value: 1980, source: GPU database}
  tensor_mhz: {value: 1830, source: recorded GEMMs}
  tensor_droop: {value: 0.14, source: recorded GEMMs}

gpc:
  count: {value: 8, source: microbenchmark}
  read_bytes_per_cycle: {value: 560, source: microbenchmark}
  write_bytes_per_cycle: {value: 330, source: microbenchmark}

sm:
  count: {value: 132, source: GPU database}
  max_warps: {value: 64, source: CCCL}
  max_blocks: {value: 32, source: CCCL}
  registers: {value: 65536, source: CCCL}
  shared_bytes: {value: 233472, source: CCCL}
  shared_bytes_per_block: {value: 232448, source: CCCL}
  shared_bytes_reserved: {value: 1024, source: CCCL}
  shared_bytes_unit: {value: 128, source: cuda_occupancy.h}
  l1_and_shared_bytes: {value: 262144, source: GPU database}
  barrier_cycles: {value: 12, source: microbenchmark}
  branch_cycles: {value: 11, source: ptxas stall counts}

pipes:
  alu:
    latency_cycles: {value: 4, source: ptxas stall counts}
    interval_cycles: {value: 2, source: ptxas stall counts}
  fma:
    latency_cycles: {value: 4, source: ptxas stall counts}
    interval_cycles: {value: 1, source: ptxas stall counts}
  fp16:
    latency_cycles: {value: 6, source: ptxas stall counts}
    interval_cycles: {value: 2, source: ptxas stall counts}
  fp64:
    latency_cycles: {value: 8, source: ptxas stall counts}
    interval_cycles: {value: 2, source: 64 lanes an SM}
  xu:
    latency_cycles: {value: 18, source: scaled from Jia et al. on V100}
    interval_cycles: {value: 8, source: 16 lanes an SM}
  uniform:
    latency_cycles: {value: 4, source: ptxas stall counts}
    interval_cycles: {value: 2, source: ptxas stall counts}

tensor:
  depth_cycles: {value: 12, source: "cost-rental: m16n8k16 takes 24 cycles"}
  mma:
    f16: &half
      macs_per_cycle: {value: 1353, source: cost-rental}
      sum: &sum
        products: {value: 16, source: recorded instructions}
        fraction_bits: {value: 25, source: recorded instructions}
        min_exponent_f32: {value: -133, source: recorded instructions}
        min_exponent_f16: {value: -21, source: recorded instructions}
    bf16: *half
    tf32:
      macs_per_cycle: {value: 677, source: cost-rental}
      sum: &tf32_sum
        <<: *sum
        products: {value: 8, source: recorded instructions}
    s8:
      macs_per_cycle: {value: 2706, source: Luo et al. 2024}
    f64:
      macs_per_cycle: {value: 64, source: "ptxas stall counts: one m8n8k4 in 16 cycles"}
    f64_m16:
      macs_per_cycle: {value: 128, source: "NVIDIA's datasheet: 67 TFLOP/s"}
    b1:
      macs_per_cycle: {value: 21648, source: "scaled from s8: the same bits a cycle"}
  wgmma:
    f16: &wide_half
      macs_per_cycle: {value: 2048, source: Luo et al. 2025}
      sum: *sum
    bf16: *wide_half
    tf32:
      macs_per_cycle: {value: 1024, source: "scaled from f16: the same bits a cycle"}
      sum: *tf32_sum
    s8: &wide_bytes
      macs_per_cycle: {value: 4096, source: Luo et al. 2025}
    fp8:
      <<: *wide_bytes
      sum:
        <<: *sum
        products: {value: 32, source: recorded instructions}
        fraction_bits: {value: 13, source: recorded instructions}

lsu:
  queue_instructions: {value: 5, source: Huerta et al. on Ampere}
  interval_cycles: {value: 4, source: Huerta et al. on Ampere}
  buffer_cycles: {value: 32, source: fitted}
  shared_latency_cycles: {value: 23, source: Sun et al. on A100}
  l1_latency_cycles: {value: 32, source: RRZE gpu-benches}
  address_cycles: {value: 13, source: Huerta et al. on Ampere}
  read_bytes_per_cycle: {value: 108, source: microbenchmark}
  write_bytes_per_cycle: {value: 32, source: microbenchmark}
  store_buffer_bytes: {value: 2048, source: fitted}

l2:
  bytes: {value: 52428800, source: GPU database}
  partitions: {value: 2, source: Luo et al. 2025}
  usable_share: {value: 0.9, source: "recorded GEMMs: DRAM writes with beta"}
  dirty_share: {value: 0.43, source: "recorded GEMMs: 22.6 MB of D is never written to DRAM"}
  latency_ns: {value: 142, source: microbenchmark}
  latency_spread_ns: {value: 27, source: microbenchmark}
  merge_window_ns: {value: 38, source: microbenchmark}
  far_latency_ns: {value: 93, source: microbenchmark}
  fence_ns: {value: 1050, source: fitted}
  gb_per_s: {value: 7990, source: cost-rental}
  write_share: {value: 0.5, source: microbenchmark}
  link_gb_per_s: {value: 1080, source: microbenchmark}

dram:
  latency_ns: {value: 142, source: microbenchmark}
  peak_gb_per_s: {value: 3352, source: 5120 bits at 2619 MHz}
  sustained_gb_per_s: {value: 3080, source: microbenchmark}
  half_line_efficiency: {value: 0.65, source: microbenchmark}
  banks: {value: 1600, source: fitted}
  row_cycle_ns: {value: 45, source: "assumed: usual for DRAM"}
  refresh_ns: {value: 227, source: microbenchmark}
  refresh_period_ns: {value: 1924, source: microbenchmark}

dispatch:
  kernel_ns: {value: 2100, source: recorded GEMMs}
  cold_start_ns: {value: 550, source: fitted}
  interval_ns: {value: 0.59, source: microbenchmark}
  block_cycles: {value: 373, source: microbenchmark}

hopper:
  wgmma_latency_cycles: {value: 64, source: microbenchmark}
  wgmma_issue_cycles: {value: 4, source: ptxas stall counts}
  wgmma_queue: {value: 6, source: microbenchmark}
  poll_cycles: {value: 25, source: scaled from lsu.shared_latency_cycles}
  wake_cycles: {value: 60, source: microbenchmark}
  cluster_cycles: {value: 59, source: microbenchmark}
  fence_cycles: {value: 55, source: microbenchmark}
  cluster_start_cycles: {value: 600, source: fitted}
  parameter_cycles: {value: 85, source: microbenchmark}
  parameter_turn_cycles: {value: 6, source: "recorded GEMMs: imc_miss by the number of blocks"}
  tma_start_cycles: {value: 10, source: microbenchmark}
  tma_copy_cycles: {value: 16, source: fitted}
  tma_read_cycles: {value: 75, source: microbenchmark}
  tma_load_bytes_per_cycle: {value: 108, source: microbenchmark}
  tma_store_bytes_per_cycle: {value: 32, source: microbenchmark}
  tma_fill_rows_per_ns: {value: 8, source: fitted}
