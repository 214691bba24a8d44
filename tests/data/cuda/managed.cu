// Managed memory and __managed__ variables, which the host and the device both read and write.
#include "check.h"

__managed__ int total = 5, weights[4] = {1, 2, 3, 4};
__managed__ int* values;

__global__ void weigh() { atomicAdd(&total, values[threadIdx.x] *= weights[threadIdx.x % 4]); }

int main() {
  int copy;
  CHECK(cudaMallocManaged(&values, 8 * sizeof(int)));
  for (int i = 0; i < 8; i++) values[i] = i;
  weights[3] = 10;
  CHECK(cudaMemPrefetchAsync(values, 8 * sizeof(int), {cudaMemLocationTypeDevice, 0}, 0));
  weigh<<<1, 8>>>();
  CHECK(cudaDeviceSynchronize() || cudaMemcpyFromSymbol(&copy, total, sizeof copy));
  printf("%d %d %d\n", total, copy, values[7]);
  CHECK(cudaDeviceReset());
  CHECK(cudaMemcpyFromSymbol(&copy, total, sizeof copy));
  printf("%d %d\n", total, copy);
}
