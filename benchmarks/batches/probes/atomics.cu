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
  keep((float*)x, __int_as_float(atomicAdd(&x[thread_number() / share * stride & words - 1], threadIdx.x)));
}

// So many, that no queue can hide them.
template <class T, bool TAKES>
__global__ void repeat(T* x, int lanes, int stride, int words) {
  T sum = 0;
#pragma unroll 1
  for (int i = 0; i < 32; i++)
    if (threadIdx.x % 32 < lanes) {
      T old = atomicAdd(&x[(threadIdx.x % 32 + thread_number() / 32 * 32 + i * 1056) * stride & words - 1], T(threadIdx.x));
      if (TAKES) sum += old;
    }
  if (sum == 12345) x[0] = 0;
}

template <class T, bool TAKES>
void repeats(T* x) {
  repeat<T, TAKES><<<264, 256>>>(x, 1, 0, 1);
  repeat<T, TAKES><<<264, 256>>>(x, 8, 0, 1);
  repeat<T, TAKES><<<264, 256>>>(x, 32, 1, 32);
  repeat<T, TAKES><<<264, 256>>>(x, 32, 1, 256);
  repeat<T, TAKES><<<264, 256>>>(x, 32, 1, 1 << 16);
  repeat<T, TAKES><<<264, 256>>>(x, 8, 37, 4096);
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
  repeats<float, false>(x);
  repeats<int, false>((int*)x);
  repeats<int, true>((int*)x);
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
