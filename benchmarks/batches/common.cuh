// What the batches' programs share. They are only timed, so most of their data is zeros.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <vector>

template <class T>
T* zeros(size_t count) {
  T* array;
  cudaMalloc(&array, count * sizeof(T));
  cudaMemset(array, 0, count * sizeof(T));
  return array;
}

// Element i is make(i, a fixed random number).
template <class T, class Make>
T* made(size_t count, Make make) {
  std::vector<T> values(count);
  uint64_t state = count;
  for (size_t i = 0; i < count; i++) {
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    values[i] = make(i, uint32_t(state >> 32));
  }
  T* array = zeros<T>(count);
  cudaMemcpy(array, values.data(), count * sizeof(T), cudaMemcpyHostToDevice);
  return array;
}

inline int* indices(size_t count, int below) {
  return made<int>(count, [=](size_t, uint32_t random) { return random % below; });
}

inline float* reals(size_t count) {
  return made<float>(count, [](size_t, uint32_t random) { return random / 2147483648.0f - 1; });
}

__device__ inline int thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

// It keeps a result alive, and never stores.
__device__ inline void keep(float* place, float result) {
  if (result == -1234.5f) *place = result;
}
