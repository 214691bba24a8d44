// Code of every length, run once or in a loop, and jumps over code that is never run.
#include "../common.cuh"

template <int COUNT>
__device__ __forceinline__ void multiply(float (&sums)[4], float factor) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) sums[i % 4] = fmaf(sums[i % 4], factor, factor);
}

template <int KB>
__global__ void code(float* x, int trips) {
  float sums[4] = {1, 2, 3, 4};
#pragma unroll 1
  for (int trip = 0; trip < trips; trip++) multiply<KB * 64>(sums, threadIdx.x);
  keep(x, sums[0] + sums[1] + sums[2] + sums[3]);
}

template <int SKIPPED>
__global__ void jumps(float* x, int taken) {
  float sums[4] = {1, 2, 3, 4};
#pragma unroll
  for (int i = 0; i < 8; i++) {
    if (taken >> i & 1) multiply<SKIPPED>(sums, threadIdx.x);
    __syncwarp();
  }
  keep(x, sums[0] + sums[1] + sums[2] + sums[3]);
}

__global__ void nothing() {}
__global__ void store(float* x) { x[thread_number()] = 1; }
__global__ void load_and_store(float* x) { x[thread_number()] += 1; }

template <int KB>
void lengths(float* x) {
  code<KB><<<1, 32>>>(x, 1);
  code<KB><<<132, 32>>>(x, 1);
  code<KB><<<132, 32>>>(x, 3);
  code<KB><<<33, 128>>>(x, 3);
}

int main() {
  float* x = zeros<float>(1 << 20);
  for (int blocks : {1, 132}) {
    nothing<<<blocks, 32>>>();
    store<<<blocks, 32>>>(x);
    load_and_store<<<blocks, 32>>>(x);
    jumps<32><<<blocks, 32>>>(x, 0);
    jumps<256><<<blocks, 32>>>(x, 0);
  }
  lengths<4>(x), lengths<24>(x), lengths<64>(x), lengths<112>(x), lengths<192>(x), lengths<320>(x);
  return cudaDeviceSynchronize();
}
