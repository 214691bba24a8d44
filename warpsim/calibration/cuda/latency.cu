// The latency of one load: from L1, from each partition of L2, and from DRAM.
#include "instructions.cuh"
#include "topology.cuh"

constexpr int SAMPLES = 1024, CHASE = 64, SM_STEP = 7;  // every seventh SM is sampled
constexpr size_t STRIDE = 33 * LINE;

// Every pointer points to itself, so each load waits for the last and hits in L1.
__global__ void chase_l1(Probe probe, void** pointers) {
  void** pointer = pointers + threadIdx.x;
  *pointer = pointer;
  probe.time([&](int) {
#pragma unroll
    for (int i = 0; i < CHASE; i++) asm volatile("ld.global.ca.u64 %0, [%0];" : "+l"(pointer)::"memory");
  });
  probe.keep(uintptr_t(pointer));
}

template <Cache CACHE>
__global__ void sample(const char* data, size_t stride, int count, int sm, int* cycles) {
  if (sm_id() != sm) return;
#pragma unroll 1
  for (int i = 0; i < count; i++) shared_words[1 + i] = time_load<CACHE>(data + i * stride);
  for (int i = 0; i < count; i++) cycles[i] = shared_words[1 + i];
}

__global__ void write_lines(char* data, int sm) {
  if (sm_id() == sm)
    for (int i = 0; i < SAMPLES; i++) __stcg((uint32_t*)(data + i * STRIDE) + threadIdx.x, i);
}

// Each includes the cost of reading the clock, which `latency.sampled_l1` shows.
template <Cache CACHE = Cache::L2>
std::vector<int> latencies(const char* data, size_t stride, int count = SAMPLES, int sm = 0) {
  static Buffer<int> cycles(SAMPLES);
  launch(sample<CACHE>, every_sm(1), data, stride, count, sm, cycles.data);
  std::vector<int> all = cycles.read();
  return {all.begin(), all.begin() + count};
}

// The middle of each tenth of the samples.
void report_deciles(const std::string& name, const std::vector<int>& cycles) {
  std::vector<double> deciles;
  for (int i = 0; i < 10; i++) deciles.push_back(quantile(cycles, 0.05 + 0.1 * i));
  report(name + ".deciles.cycles", deciles);
}

void append(std::vector<int>& all, const std::vector<int>& more) { all.insert(all.end(), more.begin(), more.end()); }

void measure_near_and_dram(const char* data) {
  std::vector<int> dram, near;
  for (int sm = 0; sm < sm_count(); sm += SM_STEP) {
    flush_l2();
    append(dram, latencies(data, STRIDE, SAMPLES, sm));
    append(near, latencies(data, STRIDE, SAMPLES, sm));
  }
  report_deciles("latency.l2", near);
  report_deciles("latency.dram", dram);
  report("latency.dram.mean.cycles", mean(dram));
}

// Lines that the other partition wrote. Half of them have their home there.
void measure_far(char* data, const Groups& partitions) {
  std::vector<int> cycles;
  for (int side : {0, 1})
    for (size_t i = 0; i < partitions[side].size(); i += SM_STEP) {
      flush_l2();
      launch(write_lines, every_sm(WARP), data, partitions[!side][0]);
      append(cycles, latencies(data, STRIDE, SAMPLES, partitions[side][i]));
    }
  report_deciles("latency.l2_across", cycles);
}

// Cold reads in order show how much DRAM fetches at once, how homes alternate, and what a new page costs.
void measure_strides(const char* data) {
  for (size_t stride : {size_t(32), KB, 2 * MB}) {
    flush_l2();
    report(format("latency.dram.stride_%zu.cycles", stride), latencies(data, stride, 48));
  }
}

int main() {
  Buffer<char> data(96 * MB);
  report("latency.l1.cycles", cycles_per_iteration(chase_l1, {1, 1}, (void**)data.data) / CHASE);
  report("latency.clock.mhz", sustained_mhz(chase_l1, {1, 1}, 0.2, (void**)data.data));
  report("latency.sampled_l1.cycles", median(latencies<Cache::L1>(data.data, 0)));
  measure_near_and_dram(data.data);
  if (Groups partitions = find_partitions(); partitions.size() == 2) measure_far(data.data, partitions);
  measure_strides(data.data);
}
