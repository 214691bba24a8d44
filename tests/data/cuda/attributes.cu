// What the device and some kernels say of themselves. With an argument, it prints every attribute of the device.
#include "check.h"

__constant__ float weights[100];
__global__ void plain(float* x) { x[threadIdx.x] *= weights[blockIdx.x]; }
__global__ void __launch_bounds__(192) tiled(float* x, int n) {
  __shared__ float tile[3000];
  float own[50];
  for (int i = 0; i < n; i++) tile[i] = own[i] = x[i];
  __syncthreads();
  x[threadIdx.x] = tile[threadIdx.x] + own[n / 2];
}
__global__ void __cluster_dims__(2, 2, 1) clustered(float* x) { *x = 1; }

template <class Kernel> void describe(Kernel kernel) {
  cudaFuncAttributes a;
  const char* name;
  CHECK(cudaFuncGetAttributes(&a, kernel));
  CHECK(cudaFuncGetName(&name, kernel));
  printf("%s: shared %zu, constant %zu, local %zu, %d threads, PTX %d, binary %d, dynamic %d, carve-out %d, cluster %d %d %d %d\n",
         name, a.sharedSizeBytes, a.constSizeBytes, a.localSizeBytes, a.maxThreadsPerBlock, a.ptxVersion, a.binaryVersion,
         a.maxDynamicSharedSizeBytes, a.preferredShmemCarveout, a.clusterDimMustBeSet, a.requiredClusterWidth,
         a.requiredClusterHeight, a.requiredClusterDepth);
  for (int threads : {1, 100, 192, 512, 2000}) {
    for (int shared : {0, 30000, 100000}) {
      int blocks = -1, error = cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared);
      printf(" %d", error ? -error : blocks);
    }
    printf(";");
  }
  for (int blocks : {1, 4, 7}) {
    size_t room = 0;
    int error = cudaOccupancyAvailableDynamicSMemPerBlock(&room, kernel, blocks, 128);
    printf(" %d %zu", error, room);
  }
  puts("");
}

int main(int argc, char**) {
  cudaDeviceProp p;
  CHECK(cudaGetDeviceProperties(&p, 0));
  printf("sm_%d%d, %d SMs, L2 %d of which %d may persist, bus %d\n", p.major, p.minor, p.multiProcessorCount,
         p.l2CacheSize, p.persistingL2CacheMaxSize, p.memoryBusWidth);
  printf("pitch %zu, alignment %zu, 3D %d %d %d, clusters %d, pools %d\n", p.memPitch, p.textureAlignment, p.maxTexture3D[0],
         p.maxTexture3D[1], p.maxTexture3D[2], p.clusterLaunch, p.memoryPoolsSupported);
  if (argc > 1) printf("%s, %zu bytes\n", p.name, p.totalGlobalMem);
  for (int attribute = 1; attribute < (argc > 1 ? 150 : 32); attribute++) {
    int value = -1, error = cudaDeviceGetAttribute(&value, cudaDeviceAttr(attribute), 0);
    printf("attribute %d: %d %d\n", attribute, error, value);
  }
  for (int limit = 0; limit < 6; limit++) {
    size_t value = 0;
    int error = cudaDeviceGetLimit(&value, cudaLimit(limit));
    printf("limit %d: %d %zu\n", limit, error, value);
  }
  int least, greatest;
  unsigned flags;
  CHECK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  CHECK(cudaGetDeviceFlags(&flags));
  printf("priorities %d to %d, flags %u\n", least, greatest, flags);
  describe(plain), describe(tiled), describe(clustered);
  CHECK(cudaFuncSetAttribute(plain, cudaFuncAttributeMaxDynamicSharedMemorySize, 200000));
  describe(plain);
  CHECK(cudaFuncSetAttribute(plain, cudaFuncAttributePreferredSharedMemoryCarveout, 25));
  describe(plain);
  CHECK(cudaFuncSetAttribute(plain, cudaFuncAttributePreferredSharedMemoryCarveout, -1));
  for (unsigned size : {1, 2, 4, 8})
    for (size_t shared : {200000, 100000, 0}) {
      if (argc == 1 && (size > 2 || !shared)) continue;  // larger clusters depend on which SMs a chip lacks
      cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
      cluster.val.clusterDim = {size, 1, 1};
      cudaLaunchConfig_t config = {1024, 128, shared, 0, &cluster, 1};
      int clusters = -1, largest = -1;
      cudaOccupancyMaxActiveClusters(&clusters, plain, &config);
      cudaOccupancyMaxPotentialClusterSize(&largest, plain, &config);
      printf("clusters of %u with %zu bytes: %d, and up to %d blocks in one\n", size, shared, clusters, largest);
    }
}
