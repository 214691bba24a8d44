// Control within an SM: barriers, branches, and the fetching of instructions and parameters.
#include "topology.cuh"

constexpr int UNROLL = 32, INSTRUCTION_BYTES = 16;
constexpr int EVICTING_LENGTH = 256 * KB / INSTRUCTION_BYTES;  // twice the instruction cache of a GPC

__global__ void barriers(Probe probe) {
  probe.time([](int) {
#pragma unroll
    for (int i = 0; i < UNROLL; i++) asm volatile("bar.sync 0;");
  });
}

// LENGTH independent FFMAs. A trip also has an add, a comparison and the branch.
template <int LENGTH>
__global__ void loop(Probe probe) {
  float x[8];
  for (int i = 0; i < 8; i++) x[i] = threadIdx.x + i;
  probe.time([&](int) {
#pragma unroll
    for (int i = 0; i < LENGTH; i++) asm volatile("fma.rn.f32 %0, %0, %0, 0f3F800000;" : "+f"(x[i % 8]));
  });
  probe.keep(x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6] + x[7]);
}

template <int LENGTH>
void measure_fetch() {
  constexpr int BYTES = LENGTH * INSTRUCTION_BYTES, LINES = BYTES / LINE;
  std::string name = format("fetch.code_%dkb", int(BYTES / KB));
  std::vector<double> cold, again;
  for (int i = 0; i < 5; i++) {
    time_first_block(loop<EVICTING_LENGTH>, every_sm(WARP), 2);
    flush_l2();
    for (auto* tries : {&cold, &again}) tries->push_back(time_first_block(loop<LENGTH>, every_sm(WARP), 1).cycles);
  }
  report(name + ".cold.cycles_per_line", median(cold) / LINES);
  report(name + ".next_launch.cycles_per_line", median(again) / LINES);
  report(name + ".looping.cycles_per_line", cycles_per_iteration(loop<LENGTH>, {1, WARP}) / LINES);
}

constexpr int PARAMETER_LINES = 8;

struct Parameters {
  uint32_t words[PARAMETER_LINES][16];  // lines of 64 bytes
};

__global__ void read_parameters(int* cycles, const Parameters parameters) {
  uint32_t times[PARAMETER_LINES + 1];
  times[0] = clock();
#pragma unroll
  for (int i = 0; i < PARAMETER_LINES; i++) {
    wait_for(parameters.words[i][0] + times[i]);
    times[i + 1] = clock();
  }
  for (int i = 0; i < PARAMETER_LINES; i++) cycles[i] = times[i + 1] - times[i];
}

int main() {
  for (int warps : {1, 2, 4, 8, 16})
    report(format("barrier.warps_%d.cycles", warps), cycles_per_iteration(barriers, {1, warps * WARP}) / UNROLL);
  report("branch.loop_of_32.cycles", cycles_per_iteration(loop<32>, {1, WARP}));
  measure_fetch<256>(), measure_fetch<1024>(), measure_fetch<4096>();
  Buffer<int> cycles(PARAMETER_LINES);
  for (int i = 0; i < 2; i++) flush_l2(), launch(read_parameters, {1, 1, KB}, cycles.data, Parameters{});
  report("fetch.parameters.each_64_bytes.cycles", cycles.read());
}
