// The tail of DRAM's latency: when single reads are held up, and how long the slowest of a burst of reads takes.
#include "instructions.cuh"

constexpr int THREADS = 128, SAMPLES = 4096;

// Each read waits for the last, so the sum of their latencies tells the time.
__global__ void read_one_by_one(const char* data, size_t stride, int* cycles) {
  volatile uint32_t* times = shared_words;
#pragma unroll 1
  for (int i = 0; i <= SAMPLES; i++) {
    times[SAMPLES + 1] = __ldcg((const uint32_t*)(data + i * stride));
    times[i] = clock();
  }
  for (int i = 0; i < SAMPLES; i++) cycles[i] = times[i + 1] - times[i];
}

// As a GEMM's block walks along k: each burst takes the next `segment` bytes of every row, and waits for them all.
template <Cache CACHE>
__global__ void read_in_bursts(Probe probe, const char* data, int rows, size_t pitch, int segment) {
  int lanes = segment / 16;
  probe.time([&](int burst) {
    const char* from = data + burst * segment + threadIdx.x % lanes * 16;
#pragma unroll 4
    for (int row = threadIdx.x / lanes; row < rows; row += THREADS / lanes)
      cp_async<16, CACHE>(shared_base() + row * segment + threadIdx.x % lanes * 16, from + row * pitch);
    cp_async_wait<0>();
    __syncthreads();
  });
}

// Reads one line again and again, and drops it from L2 in between. Only its own bank's refresh then holds it up.
__global__ void read_one_line(char* line, int* starts, int* cycles) {
#if SM >= 80
  for (int i = 0; i < SAMPLES; i++) {
    asm volatile("discard.global.L2 [%0], 128; membar.gl;" ::"l"(line) : "memory");
    for (unsigned tick = clock(); unsigned(clock()) - tick < hash(i) % 512;) {}
    starts[i] = clock(), cycles[i] = time_load<Cache::L2>(line);
  }
#endif
}

void measure_refresh(char* line) {
  Buffer<int> starts(SAMPLES), cycles(SAMPLES);
  launch(read_one_line, {1, 1, KB}, line, starts.data, cycles.data);
  report("refresh.series.starts", starts.read());
  report("refresh.series.cycles", cycles.read());
}

void measure_tail(const char* data, const char* name, size_t stride) {
  constexpr int BIN = 50, BINS = 32;
  Buffer<int> samples(SAMPLES);
  flush_l2();
  launch(read_one_by_one, {1, 1, 32 * KB}, data, stride, samples.data);
  std::vector<int> cycles = samples.read(), histogram(BINS);
  for (int latency : cycles) histogram[std::min(latency / BIN, BINS - 1)]++;
  report(format("dram.tail.%s.mean.cycles", name), mean(cycles));
  report(format("dram.tail.%s.bins_of_%d_cycles.reads", name, BIN), histogram);
}

template <Cache CACHE>
void measure_bursts(const char* data, const char* name, size_t pitch, int segment) {
  std::vector<double> cold, warm;
  int bursts = 4 * KB / segment;
  for (int rows = 1; rows <= 512; rows *= 2) {
    std::vector<double> cold_tries, warm_tries;
    for (int i = 0; i < 5; i++) {
      flush_l2();
      for (auto* tries : {&cold_tries, &warm_tries}) {
        Grid grid{1, THREADS, 64 * KB};
        tries->push_back(time_first_block(read_in_bursts<CACHE>, grid, bursts, data + i * 2 * MB, rows, pitch, segment).cycles);
      }
    }
    cold.push_back(median(cold_tries) / bursts), warm.push_back(median(warm_tries) / bursts);
  }
  std::string prefix = format("burst.%s.pitch_%zu.segment_%d", name, pitch, segment);
  report(prefix + ".dram.cycles", cold);
  report(prefix + ".l2.cycles", warm);
}

int main() {
  Buffer<char> data(64 * MB);
  measure_tail(data.data, "stride_128", LINE);
  measure_tail(data.data, "stride_4224", 33 * LINE);
#if SM >= 80
  measure_refresh(data.data), measure_refresh(data.data + 40 * KB);
  for (size_t pitch : {8 * KB, 8 * KB + LINE}) measure_bursts<Cache::L2>(data.data, "plain", pitch, LINE);
  for (int segment : {32, 64}) {
    measure_bursts<Cache::L2>(data.data, "plain", 8 * KB, segment);
    measure_bursts<Cache::L2_WHOLE_LINE>(data.data, "whole_lines", 8 * KB, segment);
  }
#endif
}
