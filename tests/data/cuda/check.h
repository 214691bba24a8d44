// What the programs here share.
#pragma once
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define CHECK(call)                                       \
  do {                                                    \
    if (int error_ = (call)) {                            \
      printf("line %d: error %d\n", __LINE__, error_);    \
      exit(1);                                            \
    }                                                     \
  } while (0)

// Prints what a runtime call returns, and the last error if that differs.
#define TRY(...) report(#__VA_ARGS__, (__VA_ARGS__))
#define LAUNCH(...) ((__VA_ARGS__), report(#__VA_ARGS__, cudaPeekAtLastError()))

inline void report(const char* call, cudaError_t error) {
  cudaError_t last = cudaGetLastError();
  printf("%s: %s", call, cudaGetErrorName(error));
  last == error ? puts("") : printf(", last %s\n", cudaGetErrorName(last));
}

template <class T> T* on_device(const std::vector<T>& values) {
  T* device;
  CHECK(cudaMalloc(&device, values.size() * sizeof(T)));
  CHECK(cudaMemcpy(device, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return device;
}

template <class T> std::vector<T> on_host(const T* device, size_t count) {
  std::vector<T> values(count);
  CHECK(cudaMemcpy(values.data(), device, count * sizeof(T), cudaMemcpyDefault));
  return values;
}

// Whole numbers from 0 to limit - 1, times the scale.
template <class T> std::vector<T> noise(size_t count, unsigned limit, float scale = 1) {
  static uint32_t state = 1;
  std::vector<T> values(count);
  for (T& value : values) value = T(((state = state * 1664525 + 1013904223) >> 8) % limit * scale);
  return values;
}

// Prints the FNV-1a hash of an array's bytes.
template <class T> void show(const char* name, const T* device, size_t count) {
  uint32_t hash = 2166136261u;
  for (unsigned char byte : on_host((const unsigned char*)device, count * sizeof(T))) hash = (hash ^ byte) * 16777619;
  printf("%s: %08x\n", name, hash);
}
