// Control: barriers, branches, instruction and constant fetch, and the launch of blocks.
#include <map>

#include "topology.cuh"

constexpr int UNROLL = 32;

__global__ void barriers(Probe probe) {
  probe.time([](int) {
#pragma unroll
    for (int i = 0; i < UNROLL; i++) asm volatile("bar.sync 0;");
  });
}

// A loop of independent instructions, one a cycle. What it takes beyond those is the branch.
template <int LENGTH>
__device__ inline void straight_line(float (&x)[8]) {
#pragma unroll
  for (int i = 0; i < LENGTH; i++) asm volatile("fma.rn.f32 %0, %0, %0, 0f3F800000;" : "+f"(x[i % 8]));
}

template <int LENGTH>
__global__ void loop(Probe probe) {
  float x[8];
  for (int i = 0; i < 8; i++) x[i] = threadIdx.x + i;
  probe.time([&](int) { straight_line<LENGTH>(x); });
  probe.keep(x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6] + x[7]);
}

constexpr int EVICTING_LENGTH = 16 * KB;  // twice the instruction cache of a GPC

template <int LENGTH>
void measure_fetch() {
  constexpr int LINES = LENGTH * 16 / LINE;
  std::string name = format("fetch.code_%dkb", LENGTH * 16 / 1024);
  std::vector<double> from_dram, from_l2, again;
  for (int i = 0; i < 5; i++)
    for (auto* tries : {&from_dram, &from_l2, &again}) {
      if (tries != &again) time_first_block(loop<EVICTING_LENGTH>, every_sm(WARP), 2);
      if (tries == &from_dram) flush_l2();
      tries->push_back(time_first_block(loop<LENGTH>, every_sm(WARP), 1).cycles);
    }
  report(name + ".from_dram.cycles_per_line", median(from_dram) / LINES);
  report(name + ".from_l2.cycles_per_line", median(from_l2) / LINES);
  report(name + ".next_launch.cycles_per_line", median(again) / LINES);
  report(name + ".looping.cycles_per_line", cycles_per_iteration(loop<LENGTH>, {1, WARP}) / LINES);
}

struct Parameters {
  uint32_t words[256];
};

// Reads a word from each 64 bytes of the kernel's parameters.
__global__ void read_parameters(int* cycles, const Parameters parameters) {
  uint32_t times[17];
  times[0] = clock();
#pragma unroll
  for (int i = 0; i < 16; i++) {
    *(volatile uint32_t*)shared_words = parameters.words[16 * i] + times[i];
    times[i + 1] = clock();
  }
  for (int i = 0; i < 16; i++) cycles[i] = times[i + 1] - times[i];
}

struct Visit {
  long long start_ns, start, end;
  int sm;
};

// Each thread writes `count` vectors of 16 bytes.
__device__ inline void store_burst(uint4* data, int count) {
  for (int i = 0; i < count; i++) data[(blockIdx.x * count + i) * blockDim.x + threadIdx.x] = {threadIdx.x, 1, 2, 3};
}

uint4* burst_target() {
  static Buffer<uint4> data(128 * MB / sizeof(uint4));
  return data.data;
}

template <bool FENCE>
__global__ void store_and_fence(Probe probe, uint4* data, int count) {
  probe.time([&](int) {
    store_burst(data, count);
    if constexpr (FENCE) __threadfence();
  });
}

void measure_fence(int sms, int stores) {
  constexpr int THREADS = 128;
  std::vector<double> plain, fenced;
  for (int i = 0; i < 7; i++)
    for (bool fence : {false, true}) {
      flush_l2();
      auto kernel = fence ? store_and_fence<true> : store_and_fence<false>;
      (fence ? fenced : plain).push_back(time_first_block(kernel, {sms, THREADS}, 1, burst_target(), stores).cycles);
    }
  std::string name = format("fence.%s.after_%dkb", sms == 1 ? "one_sm" : "all_sms", stores * THREADS * 16 / 1024);
  report(name + ".stores_alone.cycles", median(plain));
  report(name + ".cycles", median(fenced));
}

__global__ void visit(Visit* visits, int cycles, uint4* data, int stores) {
  long long start = clock64(), start_ns = nanoseconds();
  while (clock64() < start + cycles) {}
  store_burst(data, stores);
  __syncthreads();
  if (threadIdx.x == 0) visits[blockIdx.x] = {start_ns, start, clock64(), sm_id()};
}

std::vector<Visit> run_visits(Grid grid, int cycles, int stores = 0) {
  Buffer<Visit> visits(grid.blocks);
  for (int i = 0; i < 2; i++) launch(visit, grid, visits.data, cycles, burst_target(), stores);
  return visits.read();
}

size_t share_of_sm(int blocks) { return blocks == 1 ? whole_sm() : (device().sharedMemPerMultiprocessor / blocks - 2 * KB); }

void measure_first_wave(int blocks_per_sm, int threads) {
  std::vector<Visit> visits = run_visits({blocks_per_sm * sm_count(), threads, share_of_sm(blocks_per_sm)}, 50000);
  std::vector<long long> sms, starts;
  for (Visit one : visits) sms.push_back(one.sm), starts.push_back(one.start_ns);
  long long first = *std::min_element(starts.begin(), starts.end());
  std::vector<double> deciles;
  for (int i = 1; i <= 10; i++) deciles.push_back(quantile(starts, i / 10.0) - first);
  std::string name = format("launch.blocks_%d.threads_%d", blocks_per_sm, threads);
  report(name + ".start.deciles.ns", deciles);
  if (threads == 128 && blocks_per_sm <= 2) report(name + ".sm_of_block", sms);
}

// With one block an SM, the gap between a block's last instruction and the next one's first.
void measure_turnaround(int threads, int stores) {
  std::map<int, std::map<long long, long long>> ends;  // by SM and start
  for (Visit one : run_visits({8 * sm_count(), threads, whole_sm()}, 10000, stores)) ends[one.sm][one.start] = one.end;
  std::vector<long long> gaps;
  for (auto& [sm, spans] : ends)
    for (auto next = std::next(spans.begin()); next != spans.end(); ++next) gaps.push_back(next->first - std::prev(next)->second);
  report(format("launch.threads_%d.stores_%d.turnaround_cycles", threads, stores), median(gaps));
}

void measure_block_rate() {
  constexpr int BLOCKS = 1 << 16;
  std::vector<long long> starts;
  for (Visit one : run_visits({BLOCKS, 128}, 0)) starts.push_back(one.start_ns);
  report("launch.block_interval.ns", double(quantile(starts, 1) - quantile(starts, 0)) / BLOCKS);
}

int main() {
  for (int warps : {1, 2, 4, 8, 16})
    report(format("barrier.warps_%d.cycles", warps), cycles_per_iteration(barriers, {1, warps * WARP}) / UNROLL);
  report("branch.loop_of_32.cycles", cycles_per_iteration(loop<32>, {1, WARP}));
  report("branch.loop_of_256.cycles", cycles_per_iteration(loop<256>, {1, WARP}));
  measure_fetch<256>(), measure_fetch<1024>(), measure_fetch<4096>();
  Buffer<int> cycles(16);
  for (int i = 0; i < 2; i++) flush_l2(), launch(read_parameters, {1, 1, KB}, cycles.data, Parameters{});
  report("fetch.parameters.each_64_bytes.cycles", cycles.read());
  for (int blocks : {1, 2, 4})
    for (int threads : {128, 256}) measure_first_wave(blocks, threads);
  measure_turnaround(512, 0);
  for (int stores : {0, 1, 4, 16}) measure_turnaround(128, stores);
  for (int sms : {1, sm_count()})
    for (int stores : {0, 1, 16}) measure_fence(sms, stores);
  measure_block_rate();
  auto gpcs = find_gpcs();
  for (size_t gpc = 0; gpc < gpcs.size(); gpc++) report(format("topology.gpc_%zu.sms", gpc), gpcs[gpc]);
  std::vector<size_t> sizes;
  for (const Sms& sms : find_partitions()) sizes.push_back(sms.size());
  report("topology.partitions.sms", sizes);
}
