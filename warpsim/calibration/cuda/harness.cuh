// What all the microbenchmarks share: the timing of a loop on the GPU. Each is a program that reports measurements.
// The macro SM is the compute capability that it is built for: 90 for sm_90.
#pragma once

#include <cmath>
#include <cstdint>

#include "report.cuh"
#include "runtime.cuh"

constexpr int WARP = 32, SCHEDULERS = 4, MAX_THREADS = 1024;
constexpr int VECTOR = 16, LINE = 128;  // in bytes: the widest access of a lane, and a line of either cache
constexpr size_t KB = 1 << 10, MB = 1 << 20;

__device__ inline long long nanoseconds() {
  long long time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time)::"memory");
  return time;
}

__device__ inline int sm_id() {
  int id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

__device__ inline uint32_t hash(uint32_t x) {
  x = (x ^ x >> 15) * 0x2C1B3C6Du + 1;
  x = (x ^ x >> 12) * 0x297A2D39u;
  return x ^ x >> 15;
}

// Two f16 values of either sign, between 0.25 and 1. Power, and so the clock, depends on how many bits toggle.
__device__ inline uint32_t random_halves(uint32_t seed) { return (hash(seed) & 0x87FF87FFu) + 0x34003400u; }

extern __shared__ __align__(1024) uint32_t shared_words[];

__device__ inline uint32_t shared_base() { return __cvta_generic_to_shared(shared_words); }

// Whatever follows, such as a read of the clock, waits until the value has arrived.
__device__ inline void wait_for(uint32_t value) { *(volatile uint32_t*)shared_words = value; }

struct Elapsed {
  long long cycles, nanoseconds;
};

// The first argument of a kernel that times a loop.
struct Probe {
  int iterations;
  Elapsed* elapsed;  // by block
  uint32_t* words;   // zeros that the compiler cannot see, and a place for results that it must not drop

  template <class Body>
  __device__ void time(Body body) const {
    __syncthreads();
    Elapsed start{clock64(), nanoseconds()};
#pragma unroll 1
    for (int i = 0; i < iterations; i++) body(i);
    __syncthreads();
    if (threadIdx.x == 0) elapsed[blockIdx.x] = {clock64() - start.cycles, nanoseconds() - start.nanoseconds};
  }
  __device__ uint32_t zero() const { return words[threadIdx.x]; }
  __device__ void keep(uint32_t result) const { words[MAX_THREADS + threadIdx.x] = result; }
};

template <class Kernel, class... Args>
Elapsed time_first_block(Kernel kernel, Grid grid, int iterations, Args... args) {
  constexpr int MAX_BLOCKS = 4096;
  static Buffer<Elapsed> elapsed(MAX_BLOCKS);
  static Buffer<uint32_t> words(2 * MAX_THREADS);
  launch(kernel, grid, Probe{iterations, elapsed.data, words.data}, args...);
  return elapsed.read()[0];
}

// The difference between a long run and a short one, which leaves out all that is not the loop.
template <class Kernel, class... Args>
double cycles_per_iteration(Kernel kernel, Grid grid, Args... args) {
  constexpr int ITERATIONS = 256;
  return median_of(3, [&] {
    double once = time_first_block(kernel, grid, ITERATIONS, args...).cycles;
    return (time_first_block(kernel, grid, 2 * ITERATIONS, args...).cycles - once) / ITERATIONS;
  });
}

// The SM clock in the second half of a run of about `seconds`.
template <class Kernel, class... Args>
double sustained_mhz(Kernel kernel, Grid grid, double seconds, Args... args) {
  constexpr int TRIAL = 1000;
  int iterations = TRIAL * seconds / 2 * 1e9 / time_first_block(kernel, grid, TRIAL, args...).nanoseconds;
  time_first_block(kernel, grid, iterations, args...);
  Elapsed elapsed = time_first_block(kernel, grid, iterations, args...);
  return 1e3 * elapsed.cycles / elapsed.nanoseconds;
}

// The clock under a kernel's load: on one SM, and on all of them before and after the power limit sets in.
inline void report_clocks(const std::string& name, void (*kernel)(Probe), Grid one_block) {
  constexpr double BURST_SECONDS = 0.002, SUSTAINED_SECONDS = 1;
  Grid all = every_sm(one_block.threads);
  report("clock." + name + ".one_sm.mhz", sustained_mhz(kernel, one_block, BURST_SECONDS));
  report("clock." + name + ".all_sms.burst.mhz", sustained_mhz(kernel, all, BURST_SECONDS));
  report("clock." + name + ".all_sms.sustained.mhz", sustained_mhz(kernel, all, SUSTAINED_SECONDS));
}

static __global__ void read_all(const uint4* data, size_t count, uint4* never) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    if (uint4 value = __ldcg(data + i); value.x) *never = value;
}

// Fills L2 with clean lines of no interest.
inline void flush_l2() {
  static Buffer<uint4> other(4 * size_t(device().l2CacheSize) / sizeof(uint4));
  launch(read_all, {2 * sm_count(), MAX_THREADS}, other.data, other.size, other.data);
}

// The cycles of a single iteration that finds nothing in L2.
template <class Kernel, class... Args>
double cold_cycles(Kernel kernel, Grid grid, Args... args) {
  return median_of(9, [&] {
    flush_l2();
    return time_first_block(kernel, grid, 1, args...).cycles;
  });
}
