// How fast an SM takes hits in L1, integer products and new blocks.
#include "../common.cuh"

// Lane n reads element first + n * stride, and then the same in each of seven more rows.
template <class T>
__global__ void hit(float* x, int first, int stride, int nothing) {
  const T* place = (const T*)x + first + threadIdx.x % 32 * stride;
  unsigned sum = 0;
#pragma unroll 1
  for (int pass = 0; pass < 16; pass++, place += nothing)
#pragma unroll
    for (int row = 0; row < 8; row++) {
      T value = place[row * 4096 / sizeof(T)];
      if constexpr (sizeof(T) == 16) sum += value.x ^ value.y ^ value.z ^ value.w;
      else if constexpr (sizeof(T) == 8) sum += value.x ^ value.y;
      else sum += value;
    }
  keep(x, __uint_as_float(sum));
}

enum Half { LOW, HIGH, BOTH };

template <Half HALF>
__global__ void multiply(float* x, unsigned factor) {
  unsigned v[4] = {threadIdx.x, blockIdx.x, factor, threadIdx.x + 9};
#pragma unroll 1
  for (int pass = 0; pass < 16; pass++)
#pragma unroll
    for (int i = 0; i < 32; i++) {
      unsigned low = v[i % 4] * factor, high = __umulhi(v[i % 4], factor);
      v[i % 4] = (HALF == LOW ? low : HALF == HIGH ? high : low ^ high) ^ v[(i + 1) % 4];
    }
  keep(x, __uint_as_float(v[0] + v[1] + v[2] + v[3]));
}

// Its two loads, one after the other, keep every SM active.
__global__ void brief(float* x, const int* index) { keep(x, x[index[blockIdx.x * 8]]); }

int main() {
  float* x = zeros<float>(1 << 20);
  for (auto [first, stride] : {std::pair{0, 0}, {0, 1}, {1, 1}, {8, 1}, {0, 2}, {0, 4}, {0, 8}, {0, 9}, {0, 32}, {0, 33}})
    hit<unsigned><<<132, 1024>>>(x, first, stride, 0);
  for (auto [first, stride] : {std::pair{0, 0}, {0, 1}, {1, 1}}) {
    hit<unsigned char><<<132, 1024>>>(x, first * 111, stride, 0);
    hit<uint2><<<132, 1024>>>(x, first, stride, 0);
    hit<uint4><<<132, 1024>>>(x, first, stride, 0);
  }
  multiply<LOW><<<132, 512>>>(x, 12345);
  multiply<HIGH><<<132, 512>>>(x, 12345);
  multiply<BOTH><<<132, 512>>>(x, 12345);
  for (int threads : {32, 64, 128, 256, 512}) brief<<<8192, threads>>>(x, (int*)x);
  return cudaDeviceSynchronize();
}
