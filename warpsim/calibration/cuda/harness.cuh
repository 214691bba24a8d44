// What all the microbenchmarks share. Each is a program that prints one `name value` line for each measurement, the
// value in JSON. The macro SM is the compute capability that it is built for: 90 for sm_90.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

#define CHECK(call)                                                                    \
  if (cudaError_t error = (call)) {                                                    \
    std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(error)); \
    std::exit(1);                                                                      \
  }

constexpr int WARP = 32, SCHEDULERS = 4, LINE = 128;
constexpr size_t KB = 1 << 10, MB = 1 << 20;

template <class... Args>
std::string format(const char* pattern, Args... args) {
  char text[256];
  std::snprintf(text, sizeof text, pattern, args...);
  return text;
}

// Whole numbers in full, and others to five digits.
inline std::string number(double value) { return format(value == (long long)value ? "%.0f" : "%.5g", value); }

inline void report(const std::string& name, double value) {
  std::printf("%s %s\n", name.c_str(), number(value).c_str());
}

template <class T>
void report(const std::string& name, const std::vector<T>& values) {
  std::printf("%s [", name.c_str());
  for (size_t i = 0; i < values.size(); i++) std::printf(i ? ", %s" : "%s", number(values[i]).c_str());
  std::printf("]\n");
}

template <class T>
T quantile(std::vector<T> values, double share) {
  std::sort(values.begin(), values.end());
  return values[size_t(share * (values.size() - 1) + 0.5)];
}

template <class T>
double median(const std::vector<T>& values) { return quantile(values, 0.5); }

template <class T>
double mean(const std::vector<T>& values) { return std::accumulate(values.begin(), values.end(), 0.0) / values.size(); }

inline const cudaDeviceProp& device() {
  static cudaDeviceProp properties;
  if (!properties.multiProcessorCount) CHECK(cudaGetDeviceProperties(&properties, 0));
  return properties;
}

inline int sm_count() { return device().multiProcessorCount; }

// A block that asks for this much shared memory has its SM to itself.
inline size_t whole_sm() { return device().sharedMemPerBlockOptin; }

// An array in device memory, zeroed at first.
template <class T>
struct Buffer {
  T* data;
  size_t size;

  explicit Buffer(size_t size) : size(size) {
    CHECK(cudaMalloc(&data, size * sizeof(T)));
    clear();
  }
  explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) { write(values); }
  Buffer(const Buffer&) = delete;
  ~Buffer() { cudaFree(data); }

  void clear() { CHECK(cudaMemset(data, 0, size * sizeof(T))); }
  void write(const std::vector<T>& values) {
    CHECK(cudaMemcpy(data, values.data(), size * sizeof(T), cudaMemcpyHostToDevice));
  }
  std::vector<T> read() const {
    std::vector<T> values(size);
    CHECK(cudaMemcpy(values.data(), data, size * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }
};

struct Grid {
  int blocks, threads;
  size_t shared_bytes = 0;
  unsigned cluster = 1;
};

template <class... Params, class... Args>
void launch(void (*kernel)(Params...), Grid grid, Args... args) {
  CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, grid.shared_bytes));
  cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {grid.cluster, 1, 1};
  cudaLaunchConfig_t config{dim3(grid.blocks), dim3(grid.threads), grid.shared_bytes, 0, &cluster, grid.cluster > 1};
  CHECK(cudaLaunchKernelEx(&config, kernel, args...));
  CHECK(cudaDeviceSynchronize());
}

template <class Kernel>
bool fits(Kernel kernel, int threads) {
  cudaFuncAttributes attributes;
  CHECK(cudaFuncGetAttributes(&attributes, kernel));
  return threads <= attributes.maxThreadsPerBlock;
}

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
  __device__ void keep(uint32_t result) const { words[1024 + threadIdx.x] = result; }
};

template <class Kernel, class... Args>
Elapsed time_first_block(Kernel kernel, Grid grid, int iterations, Args... args) {
  static Buffer<Elapsed> elapsed(4096);
  static Buffer<uint32_t> words(2048);
  launch(kernel, grid, Probe{iterations, elapsed.data, words.data}, args...);
  return elapsed.read()[0];
}

// The difference between a long run and a short one, which leaves out all that is not the loop.
template <class Kernel, class... Args>
double cycles_per_iteration(Kernel kernel, Grid grid, Args... args) {
  constexpr int ITERATIONS = 256;
  std::vector<double> tries;
  for (int i = 0; i < 3; i++) {
    double once = time_first_block(kernel, grid, ITERATIONS, args...).cycles;
    tries.push_back((time_first_block(kernel, grid, 2 * ITERATIONS, args...).cycles - once) / ITERATIONS);
  }
  return median(tries);
}

// The SM clock in the second half of a run of about `seconds`.
template <class Kernel, class... Args>
double sustained_mhz(Kernel kernel, Grid grid, double seconds, Args... args) {
  int iterations = 1000 * seconds / 2 * 1e9 / time_first_block(kernel, grid, 1000, args...).nanoseconds;
  time_first_block(kernel, grid, iterations, args...);
  Elapsed elapsed = time_first_block(kernel, grid, iterations, args...);
  return 1e3 * elapsed.cycles / elapsed.nanoseconds;
}

static __global__ void read_all(const uint4* data, size_t count, uint4* never) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    if (uint4 value = __ldcg(data + i); value.x) *never = value;
}

// Fills L2 with clean lines of no interest.
inline void flush_l2() {
  static Buffer<uint4> other(4 * size_t(device().l2CacheSize) / sizeof(uint4));
  launch(read_all, {2 * sm_count(), 1024}, other.data, other.size, other.data);
}

// The cycles of a single iteration that finds nothing in L2.
template <class Kernel, class... Args>
double cold_cycles(Kernel kernel, Grid grid, Args... args) {
  std::vector<double> tries;
  for (int i = 0; i < 9; i++) flush_l2(), tries.push_back(time_first_block(kernel, grid, 1, args...).cycles);
  return median(tries);
}
