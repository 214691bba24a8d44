// How soon a waiting warp sees an arrival, within a block and across a cluster, and how many clusters run at once.
#include "mbarrier.cuh"

// Two warps wake each other in turn. They are in one block, or with REMOTE in the two blocks of a cluster.
template <bool REMOTE>
__global__ void ping_pong(Probe probe) {
  int side = REMOTE ? blockIdx.x : threadIdx.x / WARP;
  bool leader = threadIdx.x % WARP == 0;
  Mbarrier own{shared_base() + 8 * side}, other{shared_base() + 8 * !side};
  if (leader) own.init();
  cluster_sync();
  probe.time([&](int round) {
    if (side == 1) own.wait(round);
    if (leader) REMOTE ? other.arrive_in(!side) : other.arrive();
    if (side == 0) own.wait(round);
  });
  cluster_sync();
}

template <bool RELAXED>
__global__ void cluster_barriers(Probe probe) {
  probe.time([](int) {
    if constexpr (RELAXED) asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
    else cluster_sync();
  });
}

__global__ void store_and_fence(Probe probe) {
  probe.time([](int i) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%1,%1,%1}; fence.proxy.async.shared::cta;"
                 ::"r"(shared_base() + threadIdx.x * 16), "r"(i) : "memory");
  });
}

int resident_clusters(unsigned size) {
  cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {size, 1, 1};
  cudaLaunchConfig_t config{dim3(size), dim3(WARP), whole_sm(), 0, &cluster, 1};
  int count;
  CHECK(cudaOccupancyMaxActiveClusters(&count, cluster_barriers<true>, &config));
  return count;
}

int main() {
  report("mbarrier.local.one_way_cycles", cycles_per_iteration(ping_pong<false>, {1, 2 * WARP, KB}) / 2);
  report("mbarrier.remote.one_way_cycles", cycles_per_iteration(ping_pong<true>, {2, WARP, whole_sm(), 2}) / 2);
  report("fence.after_stmatrix.cycles", cycles_per_iteration(store_and_fence, {1, WARP, KB}));
  for (unsigned size : {2, 4, 8}) {
    Grid grid{int(size), 4 * WARP, whole_sm(), size};
    report(format("cluster.of_%d.sync_cycles", size), cycles_per_iteration(cluster_barriers<false>, grid));
    report(format("cluster.of_%d.relaxed_sync_cycles", size), cycles_per_iteration(cluster_barriers<true>, grid));
    report(format("cluster.of_%d.resident", size), resident_clusters(size));
  }
}
