# docs/internals/model-keys.md explains each key, and lists the sources that are cited here by name.
base: h100
name: h200
title: NVIDIA H200 SXM
timing_basis: Microbenchmarks run on an H200, checked against GEMMs recorded on one.

gpc:
  read_bytes_per_cycle: {value: 632.2, source: microbenchmark l2.gpc.segment_128.read.bytes_per_cycle}
  write_bytes_per_cycle: {value: 427.5, source: microbenchmark l2.gpc.segment_128.write.bytes_per_cycle}

l2:
  bytes: {value: 62914560, source: microbenchmark device.l2.bytes}
  usable_share: {value: 0.8679, source: microbenchmark capacity.own.gb_per_s}
  latency_ns: {value: 142, source: microbenchmark latency.l2.deciles.cycles}
  latency_spread_ns: {value: 28.28, source: microbenchmark latency.l2.deciles.cycles}
  far_latency_ns: {value: 90.1, source: microbenchmark latency.l2_across.deciles.cycles}
  gb_per_s: {value: 8716, source: microbenchmark l2.all_sms.segment_128.read.gb_per_s}
  request_bytes: {value: 58.31, source: microbenchmark l2.all_sms.segment_32.read.gb_per_s}
  write_share: {value: 0.5315, source: microbenchmark l2.all_sms.segment_128.write.gb_per_s}
  link_gb_per_s: {value: 1300, source: microbenchmark link.first_read.ns}
  slices: {value: 96, source: "assumed: two for each of DRAM's 48 channels"}

dram:
  bytes: {value: 150109880320, source: cudaGetDeviceProperties on an H200}
  bus_bits: {value: 6016, source: microbenchmark device.memory.bus_bits}
  latency_ns: {value: 127.8, source: microbenchmark latency.dram.deciles.cycles}
  peak_gb_per_s: {value: 4814, source: microbenchmark device.memory.mhz}
  sustained_gb_per_s: {value: 4417, source: microbenchmark dram.segment_1024.read.gb_per_s}
  half_line_efficiency: {value: 0.6798, source: microbenchmark dram.segment_64.read.gb_per_s}
  write_stall_ns: {value: 696.5, source: microbenchmark loaded.read_dram.write_dram.cycles}
  channel_gb_per_s: {value: 25.6, source: "assumed: the peak, over 188 pseudo channels"}
  banks: {value: 3072, source: "scaled from the H100 by bus width"}
  refresh_ns: {value: 261.1, source: microbenchmark refresh.length.cycles}
  refresh_period_ns: {value: 1928, source: microbenchmark refresh.period.cycles}

dispatch:
  parameter_cycles: {value: 86, source: microbenchmark fetch.parameters.each_64_bytes.cycles}
  fetch_cycles: {value: 2.533, source: microbenchmark fetch.code_16kb.cold.cycles_per_line}
  interval_ns: {value: 0.5869, source: microbenchmark launch.block_interval.ns}
  block_cycles: {value: 370, source: microbenchmark launch.turnaround.after_0kb.cycles}

cluster:
  signal_cycles: {value: 59, source: microbenchmark mbarrier.remote.one_way_cycles}

tma:
  start_cycles: {value: 1, source: microbenchmark tma.load.rows_1.bytes_128.latency_cycles}
  load_bytes_per_cycle: {value: 108, source: microbenchmark tma.load.rows_128.bytes_128.one_sm.cycles}
  multicast_cost: {value: 1.175, source: microbenchmark tma.multicast.all_sms.cycles}
