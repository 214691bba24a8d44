#include <cstdio>

#include "linked.h"

__constant__ int scales[4];
__device__ int made = 1000;
static __device__ int offset = 3;
static __device__ __noinline__ int adjust(int x) { return x * offset; }

struct Rectangle : Square {
  using Square::Square;
  __device__ int area() const override { return side * adjust(side); }
};

__device__ Shape* new_rectangle(int width) { return new Rectangle(width); }

__global__ void finish(int* out) {
  out[threadIdx.x] = twice(out[threadIdx.x]);
  if (threadIdx.x == 0) printf("the second file's kernel\n");
}
