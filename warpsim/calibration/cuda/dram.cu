// The tail of DRAM's latency: how refresh holds up single reads, and how long the slowest of a burst of reads takes.
#include "instructions.cuh"

constexpr int THREADS = 128, SAMPLES = 4096;

struct Read {
  uint32_t end;
  int cycles;
};

// Reads one line again and again, at uneven times, and drops it from L2 in between. Only its own bank's refresh then
// holds it up.
__global__ void read_one_line(char* line, Read* reads) {
  for (int i = 0; i < SAMPLES; i++) {
    asm volatile("discard.global.L2 [%0], 128; membar.gl;" ::"l"(line) : "memory");
    for (unsigned tick = clock(); unsigned(clock()) - tick < hash(i) % 512;) {}
    int cycles = time_load<Cache::L2>(line);
    reads[i] = {uint32_t(clock()), cycles};
  }
}

// The value that has most others within 1% of it.
double commonest(const std::vector<double>& values) {
  auto neighbours = [&](double value) {
    std::vector<double> near;
    for (double other : values)
      if (std::abs(other - value) <= value / 100) near.push_back(other);
    return near;
  };
  std::vector<double> most;
  for (double value : values)
    if (auto near = neighbours(value); near.size() > most.size()) most = near;
  return mean(most);
}

// Reads that were held up all end as a refresh does, and the longest waited for all of it.
void measure_refresh(char* line) {
  constexpr int LEAST_DELAY = 100, ENOUGH = 50;  // cycles, and delayed reads
  Buffer<Read> on_device(SAMPLES);
  launch(read_one_line, {1, 1, KB}, line, on_device.data);
  std::vector<Read> reads = on_device.read();
  std::vector<double> cycles, delays, gaps;
  for (Read read : reads) cycles.push_back(read.cycles);
  double usual = median(cycles);
  uint32_t last_end = reads[0].end;
  for (Read read : reads)
    if (read.cycles > usual + LEAST_DELAY) {
      delays.push_back(read.cycles - usual), gaps.push_back(read.end - last_end);
      last_end = read.end;
    }
  if (delays.size() < ENOUGH) return;
  report("refresh.period.cycles", commonest(gaps));
  report("refresh.length.cycles", quantile(delays, 0.95));
}

// As a GEMM's block walks along k: each burst takes the next `segment` bytes of every row, and waits for them all.
template <Cache CACHE>
__global__ void read_in_bursts(Probe probe, const char* data, int rows, int segment) {
  constexpr size_t PITCH = 8 * KB;
  int lanes = segment / VECTOR, column = threadIdx.x % lanes * VECTOR;
  probe.time([&](int burst) {
#pragma unroll 4
    for (int row = threadIdx.x / lanes; row < rows; row += THREADS / lanes)
      cp_async<VECTOR, CACHE>(shared_base() + row * segment + column, data + row * PITCH + burst * segment + column);
    cp_async_wait<0>();
    __syncthreads();
  });
}

const std::vector<int> ROWS{1, 2, 4, 8, 16, 32, 64, 128, 256, 512};

// What a burst takes from DRAM, beyond what it takes from L2.
template <Cache CACHE>
void measure_bursts(const char* data, const char* name, int segment) {
  int bursts = 4 * KB / segment;
  std::vector<double> added;
  for (int rows : ROWS) {
    std::vector<double> tries;
    for (int i = 0; i < 5; i++) {
      auto run = [&] {
        return time_first_block(read_in_bursts<CACHE>, {1, THREADS, 64 * KB}, bursts, data + i * 2 * MB, rows, segment);
      };
      flush_l2();
      long long cold = run().cycles;
      tries.push_back(cold - run().cycles);
    }
    added.push_back(std::round(median(tries) / bursts));
  }
  report(format("burst.segment_%d.%s.added_cycles", segment, name), added);
}

int main() {
  Buffer<char> data(16 * MB);
  measure_refresh(data.data);
  report("burst.rows", ROWS);
  for (int segment : {32, 64, LINE}) measure_bursts<Cache::L2>(data.data, "read", segment);
  for (int segment : {32, 64}) measure_bursts<Cache::L2_WHOLE_LINE>(data.data, "read_whole_lines", segment);
}
