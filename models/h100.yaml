# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
name: h100
title: NVIDIA H100 SXM 80GB
compute_capability: {value: 90, source: CCCL}
timing_basis: Microbenchmarks run on an H100, checked against GEMMs recorded on one.

clock:
  boost_mhz: {value: 1980, source: microbenchmark clock.ffma.all_sms.mhz}
  tensor_mhz: {value: 1830, source: recorded GEMMs}
  tensor_droop: {value: 0.14, source: recorded GEMMs}
  mma_droop_share: {value: 0.6665, source: "scaled by the rates of mma.sync and wgmma"}

gpc:
  count: {value: 8, source: microbenchmark topology.gpc_of_sm}
  pending_reads: {value: 1024, source: fitted}
  merged_reads: {value: 4, source: fitted}
  unshared_row_bytes: {value: 64, source: recorded GEMMs}
  sms_per_tpc: {value: 2, source: H100 whitepaper}
  instruction_cache_bytes: {value: 131072, source: probes on an H200}
  read_bytes_per_cycle: {value: 545.4, source: microbenchmark l2.gpc.segment_128.read.bytes_per_cycle}
  write_bytes_per_cycle: {value: 393.6, source: microbenchmark l2.gpc.segment_128.write.bytes_per_cycle}

sm:
  count: {value: 132, source: microbenchmark device.sms}
  max_warps: {value: 64, source: CCCL}
  max_blocks: {value: 32, source: CCCL}
  registers: {value: 65536, source: CCCL}
  shared_bytes: {value: 233472, source: CCCL}
  shared_bytes_per_block: {value: 232448, source: CCCL}
  shared_bytes_reserved: {value: 1024, source: CCCL}
  shared_bytes_unit: {value: 128, source: cuda_occupancy.h}
  l1_and_shared_bytes: {value: 262144, source: CUDA programming guide}
  carve_outs_kb: {value: [0, 8, 16, 32, 64, 100, 132, 164, 196], source: cuda_occupancy.h}
  barriers_per_block_slot: {value: 2, source: cuda_occupancy.h}
  barrier_cycles: {value: 12, source: microbenchmark barrier.warps_4.cycles}
  barrier_cycles_per_warp: {value: 2, source: "the slope of the barrier microbenchmarks, from 1 to 16 warps"}
  defers_barriers: {value: true, source: ptxas output}
  issue_width: {value: 1, source: CUDA programming guide}
  port_slack_cycles: {value: 5, source: "assumed: the operands of one MMA hold up no FMA"}
  special_read_cycles: {value: 28, source: "assumed: about as slow as shared memory"}
  guard_cycles: {value: 13, source: ptxas stall counts}
  instruction_bytes: {value: 16, source: ptxas output}
  instruction_cache_bytes: {value: 32768, source: "assumed: between the 16 KB and the 64 KB of the fetch microbenchmarks"}
  branch_cycles: {value: 10, source: microbenchmark branch.loop_of_32.cycles}

pipes:
  alu:
    latency_cycles: {value: 4, source: microbenchmark pipe.alu.latency_cycles}
    interval_cycles: {value: 2, source: microbenchmark pipe.alu.interval_cycles}
    shift_slowdown: {value: 1, source: CUDA programming guide}
  fma:
    latency_cycles: {value: 4, source: microbenchmark pipe.fma.latency_cycles}
    interval_cycles: {value: 1, source: microbenchmark pipe.fma.interval_cycles}
    integer_slowdown: {value: 2, source: microbenchmark pipe.imad.interval_cycles}
    wide_port_cycles: {value: 8, source: recorded GEMMs}
  fp16:
    latency_cycles: {value: 8, source: microbenchmark pipe.fp16.latency_cycles}
    interval_cycles: {value: 1, source: microbenchmark pipe.fp16.interval_cycles}
    bf16_slowdown: {value: 1, source: H100 whitepaper}
  fp64:
    latency_cycles: {value: 8, source: microbenchmark pipe.fp64.latency_cycles}
    interval_cycles: {value: 2, source: microbenchmark pipe.fp64.interval_cycles}
  xu:
    latency_cycles: {value: 17, source: microbenchmark pipe.xu.latency_cycles}
    interval_cycles: {value: 8, source: microbenchmark pipe.xu.interval_cycles}
  uniform:
    latency_cycles: {value: 4, source: ptxas stall counts}
    interval_cycles: {value: 2, source: ptxas stall counts}

conversions:
  from_integer: {value: alu, source: ptxas output}
  to_half: {value: alu, source: ptxas output}
  from_half: {value: fp16, source: ptxas output}
  f64: {value: xu, source: "CUDA programming guide: 16 a cycle"}

tensor:
  depth_cycles: {value: 12, source: microbenchmark mma.f16_f16.m16n8k16.latency_cycles}
  least_interval_cycles: {value: 4, source: ptxas stall counts}
  metadata_cycles: {value: 2, source: recorded instructions}
  mma:
    f16: &half
      macs_per_cycle: {value: 1365, source: microbenchmark mma.f16_f16.m16n8k16.warps_2.cycles}
      sum: &sum
        products: {value: 16, source: recorded instructions}
        fraction_bits: {value: 25, source: recorded instructions}
        min_exponent_f32: {value: -133, source: recorded instructions}
        min_exponent_f16: {value: -21, source: recorded instructions}
    bf16: *half
    tf32:
      macs_per_cycle: {value: 682.7, source: microbenchmark mma.tf32.m16n8k8.warps_2.cycles}
      sum: &tf32_sum
        <<: *sum
        products: {value: 8, source: recorded instructions}
    s8:
      macs_per_cycle: {value: 2731, source: microbenchmark mma.s8.m16n8k32.warps_2.cycles}
    f64:
      macs_per_cycle: {value: 64, source: microbenchmark mma.f64.m8n8k4.warps_2.cycles}
    f64_m16:
      macs_per_cycle: {value: 128, source: microbenchmark mma.f64.m16n8k4.warps_2.cycles}
    b1:
      macs_per_cycle: {value: 21848, source: "scaled from s8: the same bits a cycle"}
  wgmma:
    f16: &wide_half
      macs_per_cycle: {value: 2048, source: microbenchmark wgmma.f16.n256.ss.interval_cycles}
      sum: *sum
    bf16: *wide_half
    tf32:
      macs_per_cycle: {value: 1024, source: microbenchmark wgmma.tf32.n256.ss.interval_cycles}
      sum: *tf32_sum
    s8: &wide_bytes
      macs_per_cycle: {value: 4096, source: microbenchmark wgmma.s8.n256.ss.interval_cycles}
    fp8:
      <<: *wide_bytes
      sum:
        <<: *sum
        products: {value: 32, source: recorded instructions}
        fraction_bits: {value: 13, source: recorded instructions}

lsu:
  queue_instructions: {value: 5, source: Huerta et al. on Ampere}
  interval_cycles: {value: 4, source: microbenchmark shared.lds_4.warps_1.cycles}
  buffer_cycles: {value: 32, source: fitted}
  throttle_cycles: {value: 8, source: fitted}
  shared_latency_cycles: {value: 23, source: microbenchmark shared.latency_cycles}
  conflict_latency_cycles: {value: 2, source: Sun et al.}
  float_atomic_cycles: {value: 105, source: probes on an H200}
  tag_banks: {value: 4, source: "assumed: as in Nsight Compute's four tag requests"}
  fill_sectors: {value: 8, source: fitted}
  l1_latency_cycles: {value: 32, source: microbenchmark latency.l1.cycles}
  address_cycles: {value: 13, source: Huerta et al. on Ampere}
  overtaking_cycles: {value: 100, source: fitted}
  read_bytes_per_cycle: {value: 110, source: microbenchmark l2.one_sm.segment_128.read.bytes_per_cycle}
  write_bytes_per_cycle: {value: 32, source: microbenchmark l2.one_sm.segment_128.write.bytes_per_cycle}
  read_bytes_in_flight: {value: 65536, source: fitted}
  store_buffer_bytes: {value: 2048, source: fitted}

constant:
  latency_cycles: {value: 28, source: probes on an H200}
  miss_cycles: {value: 69, source: probes on an H200}
  word_cycles: {value: 2, source: probes on an H200}

l2:
  bytes: {value: 52428800, source: microbenchmark device.l2.bytes}
  persisting_share: {value: 0.625, source: cudaGetDeviceProperties on an H100}
  partitions: {value: 2, source: microbenchmark topology.partitions.sms}
  interleave_bytes: {value: 4096, source: "assumed: the hash is not public"}
  fill_bytes: {value: 64, source: "assumed: the default of CUDA's L2 fetch granularity"}
  usable_share: {value: 0.9, source: "recorded GEMMs: DRAM writes with beta"}
  dirty_share: {value: 0.43, source: "recorded GEMMs: 22.6 MB of D is never written to DRAM"}
  latency_ns: {value: 143, source: microbenchmark latency.l2.deciles.cycles}
  latency_spread_ns: {value: 28.79, source: microbenchmark latency.l2.deciles.cycles}
  merge_window_ns: {value: 37.88, source: microbenchmark merging.tpc.l2.cycles}
  far_latency_ns: {value: 89.19, source: microbenchmark latency.l2_across.deciles.cycles}
  fence_ns: {value: 720, source: fitted}
  gb_per_s: {value: 7654, source: microbenchmark l2.all_sms.segment_128.read.gb_per_s}
  request_bytes: {value: 57.01, source: microbenchmark l2.all_sms.segment_32.read.gb_per_s}
  write_share: {value: 0.5268, source: microbenchmark l2.all_sms.segment_128.write.gb_per_s}
  link_gb_per_s: {value: 1083, source: microbenchmark link.first_read.ns}
  slices: {value: 80, source: "scaled from the H200's by size"}
  slice_bytes: {value: 512, source: probes on an H200}
  atomic_ns: {value: 0.61, source: probes on an H200}
  same_integer_ns: {value: 0.73, source: probes on an H200}
  same_float_ns: {value: 1.76, source: probes on an H200}
  waiting_atomics: {value: 27000, source: probes on an H200}

dram:
  bytes: {value: 85017493504, source: cudaGetDeviceProperties on an H100}
  bus_bits: {value: 5120, source: microbenchmark device.memory.bus_bits}
  latency_ns: {value: 143.4, source: microbenchmark latency.dram.deciles.cycles}
  peak_gb_per_s: {value: 3352, source: microbenchmark device.memory.mhz}
  sustained_gb_per_s: {value: 3203, source: microbenchmark dram.segment_1024.read.gb_per_s}
  half_line_efficiency: {value: 0.7025, source: microbenchmark dram.segment_64.read.gb_per_s}
  write_stall_ns: {value: 657.7, source: microbenchmark loaded.read_dram.write_dram.cycles}
  write_window_cycles: {value: 4000, source: "assumed: several times DRAM's latency"}
  channel_gb_per_s: {value: 20.95, source: "assumed: the peak, over HBM3's 160 pseudo channels"}
  banks: {value: 2560, source: "fitted: 16 in each of HBM3's 160 pseudo channels, of 12, 16 and 32 that were tried"}
  row_bytes: {value: 1024, source: "assumed: the page of an HBM pseudo channel"}
  row_cycle_ns: {value: 45, source: "assumed: usual for DRAM"}
  refresh_ns: {value: 219.2, source: microbenchmark refresh.length.cycles}
  refresh_period_ns: {value: 1925, source: microbenchmark refresh.period.cycles}

dispatch:
  kernel_ns: {value: 2100, source: recorded GEMMs}
  start_ns: {value: 145, source: recorded short kernels}
  parameter_cycles: {value: 82, source: microbenchmark fetch.parameters.each_64_bytes.cycles}
  fetch_cycles: {value: 2.368, source: microbenchmark fetch.code_16kb.cold.cycles_per_line}
  l2_fetch_cycles: {value: 5.9, source: probes on an H200}
  preloaded_code_bytes: {value: 65536, source: probes on an H200}
  dram_fetch_cycles: {value: 13.5, source: probes on an H200}
  jump_cycles: {value: 120, source: probes on an H200}
  printf_ns: {value: 20500, source: probes on an H200}
  first_printf_ns: {value: 7500, source: probes on an H200}
  fetch_lead_cycles: {value: 16, source: fitted}
  straggler_ns: {value: 440, source: recorded short kernels and GEMMs}
  interval_ns: {value: 0.5879, source: microbenchmark launch.block_interval.ns}
  block_cycles: {value: 369, source: microbenchmark launch.turnaround.after_0kb.cycles}

mbarrier:
  poll_cycles: {value: 25, source: scaled from lsu.shared_latency_cycles}
  wake_cycles: {value: 62, source: microbenchmark mbarrier.local.one_way_cycles}

cluster:
  signal_cycles: {value: 54, source: microbenchmark mbarrier.remote.one_way_cycles}
  packet_cycles: {value: 1.2, source: probes on an H200}
  crowded_packet_cycles: {value: 3.5, source: probes on an H200}
  start_cycles: {value: 250, source: fitted}
  lone_sms: {value: 8, source: microbenchmark topology.gpc_of_sm}

tma:
  fence_cycles: {value: 52, source: microbenchmark fence.after_stmatrix.cycles}
  start_cycles: {value: 3, source: microbenchmark tma.load.rows_1.bytes_128.latency_cycles}
  copy_cycles: {value: 16, source: fitted}
  read_cycles: {value: 69, source: microbenchmark tma.store.rows_128.bytes_128.read_cycles}
  load_bytes_per_cycle: {value: 107, source: microbenchmark tma.load.rows_128.bytes_128.one_sm.cycles}
  store_bytes_per_cycle: {value: 32, source: microbenchmark tma.store.rows_128.bytes_128.one_sm.cycles}
  multicast_cost: {value: 1.128, source: microbenchmark tma.multicast.all_sms.cycles}
  late_share: {value: 0.35, source: fitted}
  fill_rows_per_ns: {value: 35, source: fitted}
  queue: {value: 32, source: "assumed: deeper than any ring of stages fills it"}
  unaligned_lookups: {value: 1.5, source: fitted}
  fill_lines: {value: 8, source: fitted}

wgmma:
  latency_cycles: {value: 62, source: microbenchmark wgmma.f16.n128.ss.latency_cycles}
  issue_cycles: {value: 4, source: ptxas stall counts}
  queue: {value: 6, source: microbenchmark wgmma.f16.n128.ss.issued_at.cycles}
