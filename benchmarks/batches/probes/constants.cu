// Constant memory at an index: its latency, its caches, and lanes that disagree.
#include "../common.cuh"

__constant__ int table[16384];

// The table holds zeros, so each load waits for the last and moves on by `stride` words.
__global__ void chase(float* out, int stride, int words, int loads) {
  int place = threadIdx.x >> 10;
#pragma unroll 1
  for (int n = 0; n < loads; n++) place = (place + table[place] + stride) & words - 1;
  keep(out, __int_as_float(place));
}

// Each warp's lanes read so many different words, `apart` from one another.
__global__ void gather(float* out, int different, int apart) {
  int sum = 0, own = threadIdx.x % different * apart;
#pragma unroll 8
  for (int n = 0; n < 256; n++) sum += table[(own + n) & 255];
  keep(out, __int_as_float(sum));
}

// All lanes walk through the table together, as through a filter's taps.
__global__ void walk(float* out, int count) {
  int sum = threadIdx.x;
#pragma unroll 4
  for (int n = 0; n < count; n++) sum = sum * 3 + table[n];
  keep(out, __int_as_float(sum));
}

int main() {
  float* out = zeros<float>(1);
  for (int loads : {256, 512}) chase<<<1, 32>>>(out, 0, 1, loads);
  for (int stride : {4, 16, 32, 64}) chase<<<1, 32>>>(out, stride, 16384, 256);
  for (int words : {256, 512, 1024, 4096, 16384})
    for (int loads : {2048, 4096}) chase<<<1, 32>>>(out, 16, words, loads);
  chase<<<132, 32>>>(out, 16, 16384, 256);
  for (int different : {1, 2, 8, 32}) gather<<<132, 512>>>(out, different, 1);
  gather<<<132, 512>>>(out, 8, 16);
  gather<<<132, 32>>>(out, 8, 1);
  for (int threads : {32, 512})
    for (int count : {256, 4096}) walk<<<132, threads>>>(out, count);
  return cudaDeviceSynchronize();
}
