// The CUDA runtime, with every call checked: the device, its memory, and launches.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                                     \
  if (cudaError_t error = (call)) {                                                     \
    std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(error)); \
    std::exit(1);                                                                       \
  }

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

inline Grid every_sm(int threads) { return {sm_count(), threads, whole_sm()}; }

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
