// Sums of vectors into global memory, as Triton's atomic_add makes them.
#include "../common.cuh"

// Each thread adds eight times, and the sums go round `span` of T.
template <class T>
__global__ void add(T* sums, int span) {
#pragma unroll
  for (int i = 0; i < 8; i++) atomicAdd(&sums[i * gridDim.x * blockDim.x + thread_number() & span - 1], T{});
}

template <class T>
void spans(void* sums) {
  for (int bytes : {1 << 16, 1 << 20, 1 << 24}) add<<<(1 << 24) / sizeof(T) / 4096, 512>>>((T*)sums, bytes / sizeof(T));
}

int main() {
  auto* sums = zeros<char>(1 << 24);
  spans<float>(sums);
  spans<float2>(sums);
  spans<float4>(sums);
  spans<__nv_bfloat162>(sums);
  return cudaDeviceSynchronize();
}
