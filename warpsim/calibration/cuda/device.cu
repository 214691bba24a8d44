// What the driver says of the GPU. This program alone is built before the compute capability is known.
#include "harness.cuh"

int attribute(cudaDeviceAttr which) {
  int value;
  CHECK(cudaDeviceGetAttribute(&value, which, 0));
  return value;
}

int main() {
  std::printf("device.name \"%s\"\n", device().name);
  std::printf("device.nvcc \"%d.%d\"\n", __CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__);
  report("device.compute_capability", 10 * device().major + device().minor);
  report("device.sms", sm_count());
  report("device.l2.bytes", device().l2CacheSize);
  report("device.memory.bus_bits", device().memoryBusWidth);
  report("device.memory.mhz", attribute(cudaDevAttrMemoryClockRate) / 1e3);
  report("device.boost.mhz", attribute(cudaDevAttrClockRate) / 1e3);
}
