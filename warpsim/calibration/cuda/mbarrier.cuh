// Hopper's barriers: in shared memory, and across a cluster.
#pragma once

#include "harness.cuh"

struct Mbarrier {
  uint32_t address;

  __device__ void init() const { asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address) : "memory"); }
  __device__ void arrive() const { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address) : "memory"); }
  __device__ void arrive_in(int rank) const {
    asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
                 "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(address), "r"(rank) : "memory");
  }
  __device__ void expect(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  __device__ void wait(unsigned phase) const {
    asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }"
                 ::"r"(address), "r"(phase % 2) : "memory");
  }
};

__device__ inline void cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
