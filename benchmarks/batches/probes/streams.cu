// Reads from DRAM beside writes that stay in L2, in blocks too large for the dispatcher to be the limit.
#include "../common.cuh"

// Each thread reads READS vectors and writes WRITES.
template <int READS, int WRITES>
__global__ void once(const float4* x, float4* y) {
  int threads = gridDim.x * blockDim.x;
  float4 sum = {1, 2, 3, 4};
#pragma unroll
  for (int i = 0; i < READS; i++) {
    float4 v = x[i * threads + thread_number()];
    sum = {sum.x + v.x, sum.y + v.y, sum.z + v.z, sum.w + v.w};
  }
#pragma unroll
  for (int i = 0; i < WRITES; i++) y[i * threads + thread_number()] = sum;
  if (!WRITES) keep(&y->x, sum.x + sum.y + sum.z + sum.w);
}

// Blocks with `role` in their numbers only write, and the others only read. The writes go round `span` vectors.
__global__ void apart(const float4* x, float4* y, int reads, int writes, int span, int role) {
  int place = blockIdx.x / (2 * role) * role + blockIdx.x % role, threads = gridDim.x / 2 * blockDim.x;
  int first = place * blockDim.x + threadIdx.x;
  if (blockIdx.x / role % 2) {
    for (int i = first; i < writes; i += threads) y[i & span - 1] = {1, 2, 3, 4};
    return;
  }
  float sum = 0;
  for (int i = first; i < reads; i += 4 * threads)
#pragma unroll
    for (int j = 0; j < 4; j++) {
      float4 v = x[i + j * threads];
      sum += v.x + v.y + v.z + v.w;
    }
  keep(&y->x, sum);
}

// One word in flight for each thread.
__global__ void walk(float* x, int words) {
  float sum = 0;
#pragma unroll 1
  for (int i = thread_number(); i < words; i += gridDim.x * blockDim.x) sum += x[i];
  keep(x, sum);
}

int main() {
  constexpr int MB = (1 << 20) / 16;
  auto *x = zeros<float4>(80 * MB), *y = zeros<float4>(64 * MB);
  for (int vectors : {MB, 4 * MB, 8 * MB, 16 * MB}) {
    once<1, 0><<<vectors / 512, 512>>>(x, y);
    once<0, 1><<<vectors / 512, 512>>>(x, y);
    once<1, 1><<<vectors / 512, 512>>>(x, y);
    once<2, 1><<<vectors / 512, 512>>>(x, y);
  }
  once<4, 0><<<8 * MB / 512, 512>>>(x, y);
  once<0, 4><<<4 * MB / 512, 512>>>(x, y);
  once<4, 4><<<4 * MB / 512, 512>>>(x, y);
  for (int role : {1, 128}) {
    apart<<<256, 1024>>>(x, y, 32 * MB, 0, 4 * MB, role);
    apart<<<256, 1024>>>(x, y, 0, 32 * MB, 4 * MB, role);
    apart<<<256, 1024>>>(x, y, 32 * MB, 16 * MB, 4 * MB, role);
    apart<<<256, 1024>>>(x, y, 32 * MB, 32 * MB, 4 * MB, role);
    apart<<<256, 1024>>>(x, y, 32 * MB, 16 * MB, 16 * MB, role);
  }
  for (int blocks : {132, 528, 1056}) walk<<<blocks, 256>>>(&x->x, blocks * 256 * 24);
  return cudaDeviceSynchronize();
}
