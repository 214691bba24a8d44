// Atomics and fences.
#include "../common.cuh"

// Thread t goes to word (t / share * stride) % words.
template <class T>
__global__ void reduce(T* x, int share, int stride, int words) {
  atomicAdd(&x[thread_number() / share * stride & words - 1], T(threadIdx.x));
}

template <class T>
__global__ void reduce_by_one_lane(T* x, int stride, int words) {
  if (threadIdx.x % 32 == 0) atomicAdd(&x[thread_number() / 32 * stride & words - 1], T(threadIdx.x));
}

__global__ void take(int* x, int share, int stride, int words) {
  keep((float*)x, atomicAdd(&x[thread_number() / share * stride & words - 1], threadIdx.x));
}

template <class T>
__global__ void in_shared(float* x, int share) {
  __shared__ T bins[1024];
  bins[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < 64; i++) atomicAdd(&bins[threadIdx.x / share], T(threadIdx.x));
  __syncthreads();
  keep(x, bins[threadIdx.x]);
}

template <bool STORES>
__global__ void fence(float* x) {
#pragma unroll 1
  for (int i = 0; i < 16; i++) {
    if (STORES) x[thread_number()] = i;
    __threadfence();
  }
}

template <class T>
void patterns(T* x) {
  constexpr int ALL = 1 << 22;
  reduce<<<8192, 256>>>(x, 1, 1, ALL);
  reduce<<<8192, 256>>>(x, 1, 1, 1 << 16);
  reduce<<<2048, 256>>>(x, 1, 1, 1024);
  reduce<<<512, 256>>>(x, 1, 1, 32);
  reduce<<<64, 256>>>(x, 1, 1, 1);
  reduce<<<1024, 256>>>(x, 4, 1, 1 << 16);
  reduce<<<2048, 256>>>(x, 1, 33, 1 << 18);
  reduce_by_one_lane<<<2048, 256>>>(x, 1, 1);
  reduce_by_one_lane<<<2048, 256>>>(x, 1, 32);
  reduce_by_one_lane<<<2048, 256>>>(x, 32, 1024);
}

int main() {
  float* x = zeros<float>(1 << 22);
  patterns(x);
  patterns((int*)x);
  take<<<8192, 256>>>((int*)x, 1, 1, 1 << 16);
  take<<<512, 256>>>((int*)x, 1, 1, 32);
  take<<<2048, 256>>>((int*)x, 1, 33, 1 << 18);
  for (int share : {1, 4, 32}) {
    in_shared<int><<<132, 256>>>(x, share);
    in_shared<float><<<132, 256>>>(x, share);
  }
  for (int blocks : {1, 528}) {
    fence<false><<<blocks, 128>>>(x);
    fence<true><<<blocks, 128>>>(x);
  }
  return cudaDeviceSynchronize();
}
