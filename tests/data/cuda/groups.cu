// Cooperative groups and libcu++: tiles, scans, barriers, pipelines, atomics, a grid's barrier, a cluster and TMA.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cudaTypedefs.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/semaphore>

#include "check.h"

namespace cg = cooperative_groups;
namespace experimental = cuda::device::experimental;
using Barrier = cuda::barrier<cuda::thread_scope_block>;
constexpr int THREADS = 128, BLOCKS = 4, N = THREADS * BLOCKS;

__global__ void tiles(const int* x, int* y) {
  auto block = cg::this_thread_block();
  int i = cg::this_grid().thread_rank(), value = x[i];
  int sum = cg::reduce(cg::tiled_partition<64>(block), value, cg::plus<int>());
  sum += cg::inclusive_scan(cg::tiled_partition<8>(block), value);
  auto warp = cg::tiled_partition<32>(block);
  sum += cg::reduce(cg::labeled_partition(warp, value % 3), value, cg::greater<int>());
  y[i] = sum + cg::exclusive_scan(cg::binary_partition(warp, value & 1), value);
}

__global__ void staged(const int* x, int* y) {
  __shared__ alignas(16) int stages[2][THREADS];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  int sum = 0;
  for (int used = 0, fetched = 0; used < BLOCKS; used++) {
    for (; fetched < min(BLOCKS, used + 2); fetched++) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, stages[fetched % 2], x + fetched * THREADS, sizeof stages[0], pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    sum = 3 * sum + stages[used % 2][THREADS - 1 - threadIdx.x];
    pipeline.consumer_release();
  }
  y[blockIdx.x * THREADS + threadIdx.x] = sum;
}

__global__ void copied(const int* x, int* y) {
  __shared__ alignas(16) int first[THREADS], second[THREADS];
  __shared__ Barrier barrier;
  auto block = cg::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, THREADS);
  block.sync();
  cuda::memcpy_async(block, first, x, cuda::aligned_size_t<16>(sizeof first), barrier);
  cg::memcpy_async(block, second, x + blockIdx.x * THREADS, sizeof second);
  barrier.arrive_and_wait();
  cg::wait(block);
  y[blockIdx.x * THREADS + threadIdx.x] = first[threadIdx.x ^ 77] - second[threadIdx.x ^ 33];
}

__device__ cuda::binary_semaphore<cuda::thread_scope_device> lock(1);

__global__ void counted(const int* x, int* y) {
  int value = x[blockIdx.x * THREADS + threadIdx.x];
  cuda::atomic_ref<int, cuda::thread_scope_device>(y[value % 16]).fetch_add(1, cuda::memory_order_relaxed);
  cuda::atomic_ref<int>(y[16]).fetch_max(value << 12);
  if (threadIdx.x % 50 == 0) lock.acquire(), y[17] += value, lock.release();
}

__global__ void rotated(int* x, int* y) {
  auto grid = cg::this_grid();
  for (int turn = 0, i = grid.thread_rank(); turn < 3; turn++) {
    y[i] = x[(i + 200) % N] + 1;
    grid.sync();
    x[i] = y[N - 1 - i];
    grid.sync();
  }
}

__global__ void __cluster_dims__(2, 1, 1) exchanged(const int* x, int* y) {
  __shared__ int own[THREADS];
  auto cluster = cg::this_cluster();
  own[threadIdx.x] = x[blockIdx.x * THREADS + threadIdx.x];
  cluster.sync();
  y[blockIdx.x * THREADS + threadIdx.x] = cluster.map_shared_rank(own, cluster.block_rank() ^ 1)[threadIdx.x];
  cluster.sync();
}

__global__ void boxed(const __grid_constant__ CUtensorMap map, int* y) {
  __shared__ alignas(1024) int box[THREADS];
  __shared__ Barrier barrier;
  if (threadIdx.x == 0) init(&barrier, THREADS), experimental::fence_proxy_async_shared_cta();
  __syncthreads();
  if (threadIdx.x == 0) experimental::cp_async_bulk_tensor_2d_global_to_shared(box, &map, 8 * blockIdx.x, 3, barrier);
  barrier.wait(threadIdx.x ? barrier.arrive() : cuda::device::barrier_arrive_tx(barrier, 1, sizeof box));
  y[blockIdx.x * THREADS + threadIdx.x] = box[threadIdx.x];
}

int main() {
  int *x = on_device(noise<int>(N, 1000)), *y = on_device(noise<int>(N, 1));
  tiles<<<BLOCKS, THREADS>>>(x, y), show("tiles", y, N);
  staged<<<BLOCKS, THREADS>>>(x, y), show("staged", y, N);
  copied<<<BLOCKS, THREADS>>>(x, y), show("copied", y, N);
  counted<<<BLOCKS, THREADS>>>(x, y), show("counted", y, N);
  void* args[] = {&x, &y};
  CHECK(cudaLaunchCooperativeKernel(rotated, BLOCKS, THREADS, args));
  show("rotated", x, N);
  exchanged<<<BLOCKS, THREADS>>>(x, y), show("exchanged", y, N);

  PFN_cuTensorMapEncodeTiled_v12000 encode;
  CHECK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, cudaEnableDefault));
  CUtensorMap map;
  cuuint64_t sizes[] = {32, 16}, stride = 128;
  cuuint32_t box[] = {16, 8}, steps[] = {1, 1};
  CHECK(encode(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, x, sizes, &stride, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
               CU_TENSOR_MAP_SWIZZLE_64B, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  boxed<<<BLOCKS, THREADS>>>(map, y), show("boxed", y, N);
}
