// The life of a block: where and when it starts, how soon another follows it, and what its last stores cost.
#include <map>

#include "topology.cuh"

constexpr int THREADS = 128;

// Each thread writes `count` vectors.
__device__ inline void store_burst(uint4* data, int count) {
  for (int i = 0; i < count; i++) data[(blockIdx.x * count + i) * blockDim.x + threadIdx.x] = {threadIdx.x, 1, 2, 3};
}

int burst_kb(int count) { return count * THREADS * VECTOR / KB; }

uint4* burst_target() {
  static Buffer<uint4> data(sm_count() * MB / sizeof(uint4));
  return data.data;
}

struct Visit {
  long long start_ns, start, end;
  int sm;
};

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

long long ns_from_first_start_to_last(const std::vector<Visit>& visits) {
  auto [first, last] = std::minmax_element(visits.begin(), visits.end(),
                                           [](Visit one, Visit other) { return one.start_ns < other.start_ns; });
  return last->start_ns - first->start_ns;
}

void measure_first_wave(int blocks_per_sm) {
  size_t share = device().sharedMemPerMultiprocessor / blocks_per_sm - 2 * KB;
  auto visits = run_visits({blocks_per_sm * sm_count(), THREADS, std::min(share, whole_sm())}, 50000);
  std::string name = format("launch.first_wave.blocks_%d", blocks_per_sm);
  report(name + ".ns", ns_from_first_start_to_last(visits));
  Sms sms;
  for (Visit one : visits) sms.push_back(one.sm);
  if (blocks_per_sm == 2) report(name + ".sm_of_block", sms);
}

// With one block an SM, the gap between a block's last instruction and the next one's first.
void measure_turnaround(int stores) {
  Grid grid{8 * sm_count(), THREADS, whole_sm()};
  if (2 * whole_sm() <= device().sharedMemPerMultiprocessor) return;
  std::map<int, std::map<long long, long long>> ends;  // by SM and start
  for (Visit one : run_visits(grid, 10000, stores)) ends[one.sm][one.start] = one.end;
  std::vector<long long> gaps;
  for (auto& [sm, spans] : ends)
    for (auto next = std::next(spans.begin()); next != spans.end(); ++next)
      gaps.push_back(next->first - std::prev(next)->second);
  report(format("launch.turnaround.after_%dkb.cycles", burst_kb(stores)), median(gaps));
}

template <bool FENCE>
__global__ void store_and_fence(Probe probe, uint4* data, int count) {
  probe.time([&](int) {
    store_burst(data, count);
    if constexpr (FENCE) __threadfence();
  });
}

// What __threadfence adds to a burst of stores.
void measure_fence(int sms, int stores) {
  auto cycles = [&](auto kernel) { return cold_cycles(kernel, {sms, THREADS}, burst_target(), stores); };
  report(format("fence.%s.after_%dkb.cycles", sms == 1 ? "one_sm" : "all_sms", burst_kb(stores)),
         cycles(store_and_fence<true>) - cycles(store_and_fence<false>));
}

void report_topology() {
  std::vector<int> gpc_of_sm(sm_count(), -1), partition_sizes;
  Groups gpcs = find_gpcs();
  for (size_t gpc = 0; gpc < gpcs.size() && gpcs[gpc].size() > 2; gpc++)
    for (int sm : gpcs[gpc]) gpc_of_sm[sm] = gpc;
  if (!gpcs.empty()) report("topology.gpc_of_sm", gpc_of_sm);
  for (const Sms& sms : find_partitions()) partition_sizes.push_back(sms.size());
  report("topology.partitions.sms", partition_sizes);
}

int main() {
  constexpr int MANY = 1 << 16;
  for (int blocks_per_sm : {1, 2, 4}) measure_first_wave(blocks_per_sm);
  report("launch.block_interval.ns", double(ns_from_first_start_to_last(run_visits({MANY, THREADS}, 0))) / MANY);
  for (int stores : {0, 4, 16}) measure_turnaround(stores);
  for (int sms : {1, sm_count()})
    for (int stores : {0, 1, 16}) measure_fence(sms, stores);
  report_topology();
}
