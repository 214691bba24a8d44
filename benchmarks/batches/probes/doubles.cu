// Atomics on 64-bit words, beside those on 32.
#include "../common.cuh"

template <class T>
__global__ void sum_by_one_lane(T* x, int words) {
  if (threadIdx.x % 32 == 0) atomicAdd(&x[thread_number() / 32 % words], T(threadIdx.x + 1));
}

template <class T>
__global__ void sum_by_all(T* x, int words) {
  atomicAdd(&x[thread_number() & words - 1], T(threadIdx.x + 1));
}

// The sums at the end of a pass over memory, whose loads share L2 with them.
template <class T>
__global__ void read_and_sum(const float4* data, T* x) {
  float sum = 0;
  for (int i = 0; i < 2; i++) sum += data[i * gridDim.x * blockDim.x + thread_number()].x;
  if (threadIdx.x % 32 == 0) atomicAdd(x, T(sum + 1));
}

template <class T>
void patterns(const float4* data, T* x) {
  for (int blocks : {1024, 8192}) sum_by_one_lane<<<blocks, 256>>>(x, 1);
  sum_by_one_lane<<<8192, 256>>>(x, 32);
  sum_by_all<<<8192, 256>>>(x, 1 << 16);
  for (int blocks : {1024, 4096}) read_and_sum<<<blocks, 256>>>(data, x);
}

int main() {
  auto* data = zeros<float4>(1 << 21);
  patterns(data, zeros<float>(1 << 16));
  patterns(data, zeros<double>(1 << 16));
  patterns(data, zeros<unsigned long long>(1 << 16));
  return cudaDeviceSynchronize();
}
