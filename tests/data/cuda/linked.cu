// Separate compilation, with linked_part.cu: both files have strings, and statics and templates of the same names.
#include "check.h"
#include "linked.h"

static __device__ int offset = 100;
static __device__ __noinline__ int adjust(int x) { return x + offset; }

__global__ void measure(int* out) {
  Square square(threadIdx.x);
  Shape* shape = threadIdx.x % 2 ? new_rectangle(threadIdx.x) : &square;
  out[threadIdx.x] = adjust(shape->area()) + twice(scales[threadIdx.x % 4]);
  atomicAdd(&made, 1);
  if (threadIdx.x == 0) printf("the first file's kernel\n");
}

int main() {
  int *out = on_device(std::vector<int>(32)), count, values[] = {5, 6, 7, 8};
  CHECK(cudaMemcpyToSymbol(scales, values, sizeof values));
  measure<<<1, 32>>>(out);
  CHECK(cudaDeviceSynchronize());
  finish<<<1, 32>>>(out);
  show("areas", out, 32);
  CHECK(cudaMemcpyFromSymbol(&count, made, sizeof count));
  printf("made %d\n", count);
}
