// The latency of L1, of both partitions of L2 and of DRAM, and how reads of one line by several SMs merge.
#include "topology.cuh"

constexpr int SAMPLES = 1024;

template <bool THROUGH_L1>
__device__ inline uint32_t load(const char* address) {
  uint32_t value;
  if constexpr (THROUGH_L1) asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  else asm volatile("ld.global.cg.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

// The store waits for the value, and the clock for the store.
template <bool THROUGH_L1>
__device__ inline int time_load(const char* address) {
  uint32_t start = clock();
  *(volatile uint32_t*)shared_words = load<THROUGH_L1>(address);
  return uint32_t(clock()) - start;
}

// Every pointer points to itself, so each load waits for the last and hits in L1.
__global__ void chase_l1(Probe probe, void** pointers) {
  void** pointer = pointers + threadIdx.x;
  *pointer = pointer;
  probe.time([&](int) {
#pragma unroll
    for (int i = 0; i < 64; i++) asm volatile("ld.global.ca.u64 %0, [%0];" : "+l"(pointer)::"memory");
  });
  probe.keep(uintptr_t(pointer));
}

template <bool THROUGH_L1>
__global__ void sample(const char* data, size_t stride, int count, int sm, int* cycles) {
  if (sm_id() != sm) return;
#pragma unroll 1
  for (int i = 0; i < count; i++) shared_words[1 + i] = time_load<THROUGH_L1>(data + i * stride);
  for (int i = 0; i < count; i++) cycles[i] = shared_words[1 + i];
}

__global__ void write_lines(char* data, size_t stride, int count, int sm) {
  if (sm_id() == sm)
    for (int i = 0; i < count; i++) __stcg((uint32_t*)(data + i * stride) + threadIdx.x, i);
}

__global__ void time_atomics(unsigned* word, int sm, int* cycles) {
  if (sm_id() != sm) return;
  unsigned value = atomicMax(word, 0), start = clock() + value;
  for (int i = 0; i < 16; i++) value = atomicMax(word + value, 0);
  *(volatile uint32_t*)shared_words = value;
  cycles[sm] = (unsigned(clock()) - start) / 16;
}

// In each round, the chosen SMs read the same fresh lines, each `lag` cycles after the one before it.
__global__ void read_in_turn(const char* data, const int* ranks, int lag, Rendezvous* all, int* cycles) {
  constexpr int ROUNDS = 256, PERIOD_NS = 4096;
  int rank = ranks[sm_id()], total = 0;
  long long start = all->meet();
  if (rank < 0) return;
  for (int round = 0; round < ROUNDS; round++) {
    while (nanoseconds() < start + (round + 1) * PERIOD_NS) {}
    for (unsigned tick = clock(); unsigned(clock()) - tick < rank * lag;) {}
    total += time_load<false>(data + round * 33 * LINE + threadIdx.x * 4);
  }
  cycles[rank] = total / ROUNDS;
}

Grid one_warp_an_sm(int threads = 1) { return {sm_count(), threads, whole_sm()}; }

template <bool THROUGH_L1 = false>
std::vector<int> latencies(const char* data, size_t stride, int count = SAMPLES, int sm = 0) {
  static Buffer<int> cycles(SAMPLES);
  launch(sample<THROUGH_L1>, one_warp_an_sm(), data, stride, count, sm, cycles.data);
  std::vector<int> all = cycles.read();
  return {all.begin(), all.begin() + count};
}

void report_spread(const std::string& name, const std::vector<int>& cycles) {
  std::vector<double> deciles;
  for (int i = 0; i < 10; i++) deciles.push_back(quantile(cycles, 0.05 + 0.1 * i));
  report(name + ".deciles.cycles", deciles);
}

void measure_levels(char* data) {
  constexpr size_t STRIDE = 33 * LINE;
  report("latency.sampled_l1.cycles", median(latencies<true>(data, 0)));
  std::vector<int> dram, near, from_other;
  auto append = [](std::vector<int>& all, const std::vector<int>& more) { all.insert(all.end(), more.begin(), more.end()); };
  for (int sm = 0; sm < sm_count(); sm += 7) {
    flush_l2();
    append(dram, latencies(data, STRIDE, SAMPLES, sm));
    append(near, latencies(data, STRIDE, SAMPLES, sm));
    flush_l2();
    launch(write_lines, one_warp_an_sm(WARP), data, STRIDE, SAMPLES, 0);
    append(from_other, latencies(data, STRIDE, SAMPLES, sm));
    report(format("latency.written_by_sm_0.sm_%d.cycles", sm), mean(std::vector<int>(from_other.end() - SAMPLES, from_other.end())));
  }
  report_spread("latency.dram", dram);
  report_spread("latency.l2", near);
  report_spread("latency.written", from_other);
  flush_l2();
  report("latency.dram.each_sector.cycles", latencies(data, 32, 32));
  flush_l2();
  report("latency.dram.each_kb.cycles", latencies(data, KB, 96));
  flush_l2();
  report("latency.dram.each_2mb.cycles", latencies(data + 16 * MB, 2 * MB, 64));
  report("latency.l2.each_2mb.cycles", latencies(data + 16 * MB, 2 * MB, 64));
}

// An atomic is carried out at the line's home, so its latency shows which SMs are in the other partition.
void measure_homes(char* data) {
  Buffer<int> cycles(sm_count());
  for (int sm = 0; sm < sm_count(); sm++) launch(time_atomics, one_warp_an_sm(), (unsigned*)data, sm, cycles.data);
  report("latency.atomic.by_sm.cycles", cycles.read());
}

void measure_merging(const char* data, const std::string& name, int leader, int follower) {
  std::vector<int> ranks(sm_count(), -1), lags{0, 50, 100, 150, 200, 300, 500, 2000}, warm, cold;
  ranks[leader] = 0, ranks[follower] = 1;
  Buffer<int> on_device(ranks), cycles(2);
  Buffer<Rendezvous> all(1);
  for (int lag : lags) {
    flush_l2();
    for (std::vector<int>* found : {&cold, &warm}) {
      all.clear();
      launch(read_in_turn, one_warp_an_sm(WARP), data, on_device.data, lag, all.data, cycles.data);
      found->push_back(cycles.read()[1]);
    }
  }
  if (name == "tpc") report("merging.lag.cycles", lags);
  report("merging." + name + ".l2.cycles", warm);
  report("merging." + name + ".dram.cycles", cold);
}

int main(int argc, char**) {
  Buffer<char> data(160 * MB);
  auto gpcs = find_gpcs();
  measure_merging(data.data, "tpc", 0, 1);
  if (gpcs.size() > 2) {
    measure_merging(data.data, "gpc", gpcs[0][0], gpcs[0][2]);
    measure_merging(data.data, "across_gpcs", gpcs[0][0], gpcs[1][0]);
    measure_merging(data.data, "across_gpcs_b", gpcs[0][0], gpcs[2][0]);
  }
  if (argc > 1) return 0;
  measure_homes(data.data);
  measure_levels(data.data);
  report("latency.l1.cycles", cycles_per_iteration(chase_l1, {1, 1}, (void**)data.data) / 64);
  report("latency.clock.mhz", sustained_mhz(chase_l1, {1, 1}, 0.01, (void**)data.data));
}
