// Queues on the way to memory: how many reads an SM may have in flight, and how latency grows with the chip's traffic.
#include "instructions.cuh"

constexpr int THREADS = 256, TRIPS = 256, TRIP_BYTES = THREADS * VECTOR;
constexpr size_t PITCH = 8 * KB;

// Asks for `segment` bytes of one cold row after another, and never waits.
template <Cache CACHE>
__global__ void ask_without_waiting(Probe probe, const char* data, int segment, int slots) {
  constexpr int TRIPS_PER_ROW = PITCH / LINE;
  int lanes = segment / VECTOR, rows = THREADS / lanes;
  const char* from = data + threadIdx.x / lanes * PITCH + threadIdx.x % lanes * VECTOR;
  probe.time([&](int) {
#pragma unroll 4
    for (int trip = 0; trip < TRIPS; trip++)
      cp_async<VECTOR, CACHE>(shared_base() + trip % slots * TRIP_BYTES + threadIdx.x * VECTOR,
                              from + trip / TRIPS_PER_ROW * rows * PITCH + trip % TRIPS_PER_ROW * LINE);
    cp_async_wait<0>();
  });
}

template <Cache CACHE>
void measure_in_flight(const char* data, const char* name, const std::vector<int>& shared_kb) {
  for (int segment : {32, 64, LINE}) {
    std::vector<double> cycles;
    for (int kb : shared_kb) {
      Grid grid{1, THREADS, kb * KB};
      CHECK(cudaFuncSetAttribute(ask_without_waiting<CACHE>, cudaFuncAttributePreferredSharedMemoryCarveout, 0));
      int slots = kb * KB / TRIP_BYTES, lines = TRIPS * TRIP_BYTES / segment;
      cycles.push_back(cold_cycles(ask_without_waiting<CACHE>, grid, data, segment, slots) / lines);
    }
    report(format("in_flight.%s.segment_%d.cycles_per_line", name, segment), cycles);
  }
}

// Each warp has one read of 512 bytes in flight, and may write what it read. The masks set how much is touched.
__global__ void read_and_write(Probe probe, const uint4* from, uint32_t from_mask, uint4* to, uint32_t to_mask) {
  uint32_t place = blockIdx.x * blockDim.x + threadIdx.x;
  probe.time([&](int) {
    uint4 value = __ldcg(from + (place & from_mask));
    if (to_mask) __stcg(to + (place & to_mask), uint4{value.x, place, place * 77777u, ~place});
    place += gridDim.x * blockDim.x + value.x;
  });
}

const std::vector<int> WARPS{1, 2, 4, 8, 16, 32};

void measure_loaded(const char* name, uint4* data, size_t read_bytes, size_t written_bytes, size_t half) {
  uint4* written = data + half / VECTOR;
  std::vector<double> cycles;
  for (int warps : WARPS) {
    Grid grid = every_sm(warps * WARP);
    int trips = half / (sm_count() * grid.threads * VECTOR);
    uint32_t from_mask = read_bytes / VECTOR - 1, to_mask = written_bytes ? written_bytes / VECTOR - 1 : 0;
    auto run = [&] { return time_first_block(read_and_write, grid, trips, data, from_mask, written, to_mask); };
    run();
    cycles.push_back(std::round(double(run().cycles) / trips));
  }
  report(format("loaded.%s.cycles", name), cycles);
}

int main() {
  constexpr size_t FAR = 256 * MB, NEAR = 4 * MB;
  Buffer<uint4> data(2 * FAR / sizeof(uint4));
  std::vector<int> shared_kb;
  for (int kb : {31, 63, 99, 131, 163, 195, 227})
    if (kb * KB <= whole_sm()) shared_kb.push_back(kb);
  report("in_flight.shared_kb", shared_kb);
  measure_in_flight<Cache::L1>((char*)data.data, "through_l1", shared_kb);
  measure_in_flight<Cache::L2>((char*)data.data, "past_l1", shared_kb);
  report("loaded.warps", WARPS);
  measure_loaded("read_l2", data.data, NEAR, 0, FAR);
  measure_loaded("read_dram", data.data, FAR, 0, FAR);
  measure_loaded("read_l2.write_l2", data.data, NEAR, NEAR, FAR);
  measure_loaded("read_dram.write_l2", data.data, FAR, NEAR, FAR);
  measure_loaded("read_l2.write_dram", data.data, NEAR, FAR, FAR);
  measure_loaded("read_dram.write_dram", data.data, FAR, FAR, FAR);
}
