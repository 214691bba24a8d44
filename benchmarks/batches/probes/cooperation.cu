// What reaches beyond a block: printf, a neighbour's shared memory, and a barrier for the whole grid.
#include <cooperative_groups.h>

#include <cstdio>

#include "../common.cuh"

namespace cg = cooperative_groups;

__global__ void print_numbers(int lines, int lanes) {
  for (int n = 0; n < lines && threadIdx.x % 32 < lanes; n++) printf("%d\n", n);
}

__global__ void print_sentences(int lines) {
  for (int n = 0; n < lines; n++) printf("A longer line, with more to say than the number %d\n", n);
}

__global__ void print_values(int lines) {
  for (int n = 0; n < lines; n++) printf("%d %d %f %f\n", n, n, 1.0 * n, 2.0 * n);
}

enum Access { LOAD, STORE, ADD };

template <Access ACCESS>
__global__ void __cluster_dims__(4) reach(float* out, int stride, int spread) {
  __shared__ int words[4096];
  auto cluster = cg::this_cluster();
  for (int n = threadIdx.x; n < 4096; n += blockDim.x) words[n] = 0;
  cluster.sync();
  int* theirs = cluster.map_shared_rank(words, (cluster.block_rank() + 1 + threadIdx.x % spread) % 4);
  int sum = 0;
#pragma unroll 4
  for (int n = 0; n < 64; n++) {
    int* word = theirs + ((threadIdx.x + n * 512) * stride & 4095);
    if (ACCESS == LOAD) sum += *(volatile int*)word;
    if (ACCESS == STORE) *(volatile int*)word = n;
    if (ACCESS == ADD) atomicAdd(word, n);
  }
  cluster.sync();
  keep(out, __int_as_float(sum));
}

template <Access ACCESS>
void patterns(float* out) {
  reach<ACCESS><<<128, 512>>>(out, 1, 1);
  reach<ACCESS><<<128, 512>>>(out, 37, 1);
  reach<ACCESS><<<128, 512>>>(out, 37, 4);
  reach<ACCESS><<<4, 512>>>(out, 37, 4);
}

__global__ void meet(float* out, int times, bool stores) {
  for (int n = 0; n < times; n++) {
    if (stores) out[thread_number()] = n;
    cg::this_grid().sync();
  }
}

int main() {
  float* out = zeros<float>(1 << 20);
  for (int lines : {0, 1, 2, 4}) print_numbers<<<1, 32>>>(lines, 1);
  print_numbers<<<1, 32>>>(1, 32);
  print_numbers<<<1, 256>>>(1, 1);
  print_numbers<<<64, 32>>>(1, 1);
  for (int lines : {1, 4}) print_sentences<<<1, 1>>>(lines);
  for (int lines : {1, 4}) print_values<<<1, 1>>>(lines);
  patterns<LOAD>(out);
  patterns<STORE>(out);
  patterns<ADD>(out);
  for (int blocks : {2, 132, 528})
    for (bool stores : {false, true}) {
      int times = 16;
      void* arguments[] = {&out, &times, &stores};
      cudaLaunchCooperativeKernel(meet, blocks, 256, arguments);
    }
  return cudaDeviceSynchronize();
}
