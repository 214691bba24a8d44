// Single instructions that several benchmarks issue.
#pragma once

#include "harness.cuh"

template <int MATRICES, bool TRANSPOSED = false>
__device__ inline void ldmatrix(uint32_t* to, uint32_t address) {
  if constexpr (MATRICES == 1)
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(to[0]) : "r"(address));
  else if constexpr (MATRICES == 2)
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];" : "=r"(to[0]), "=r"(to[1]) : "r"(address));
  else if constexpr (TRANSPOSED)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address));
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address));
}

template <int BYTES>
__device__ inline void load_shared(uint32_t* to, uint32_t address) {
  if constexpr (BYTES == 4)
    asm volatile("ld.volatile.shared.b32 %0, [%1];" : "=r"(to[0]) : "r"(address));
  else if constexpr (BYTES == 8)
    asm volatile("ld.volatile.shared.v2.b32 {%0,%1}, [%2];" : "=r"(to[0]), "=r"(to[1]) : "r"(address));
  else
    asm volatile("ld.volatile.shared.v4.b32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address));
}

template <int BYTES>
__device__ inline void store_shared(uint32_t address, const uint32_t* from) {
  if constexpr (BYTES == 4)
    asm volatile("st.volatile.shared.b32 [%0], %1;" ::"r"(address), "r"(from[0]));
  else if constexpr (BYTES == 8)
    asm volatile("st.volatile.shared.v2.b32 [%0], {%1,%2};" ::"r"(address), "r"(from[0]), "r"(from[1]));
  else
    asm volatile("st.volatile.shared.v4.b32 [%0], {%1,%2,%3,%4};"
                 ::"r"(address), "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3]));
}

enum class Cache { L1, L2, L2_WHOLE_LINE };

template <Cache CACHE>
__device__ inline int time_load(const char* address) {
  uint32_t start = clock();
  wait_for(CACHE == Cache::L1 ? __ldca((uint32_t*)address) : __ldcg((uint32_t*)address));
  return uint32_t(clock()) - start;
}

template <int BYTES, Cache CACHE>
__device__ inline void cp_async(uint32_t to, const void* from) {
  if constexpr (CACHE == Cache::L1)
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from), "n"(BYTES));
  else if constexpr (CACHE == Cache::L2)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from));
  else
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to), "l"(from));
}

// Closes a group of copies, and waits until at most PENDING groups are in flight.
template <int PENDING>
__device__ inline void cp_async_wait() {
  asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Integer work to put between other instructions. Each result feeds later ones, so none can be folded away.
enum class Filler { NONE, LOP3, IMAD, SHIFT };

template <Filler KIND>
struct Fillers {
  static constexpr int COUNT = 8;
  uint32_t x[COUNT];

  __device__ Fillers() {
    for (int i = 0; i < COUNT; i++) x[i] = threadIdx.x * (2 * i + 3);
  }
  __device__ void issue(int number) {
    uint32_t &to = x[number % COUNT], a = x[(number + 1) % COUNT], b = x[(number + 2) % COUNT];
    if constexpr (KIND == Filler::LOP3)
      asm volatile("lop3.b32 %0, %0, %1, %2, 0x6A;" : "+r"(to) : "r"(a), "r"(b));
    if constexpr (KIND == Filler::IMAD) asm volatile("mad.lo.u32 %0, %0, %1, %2;" : "+r"(to) : "r"(a), "r"(b));
    if constexpr (KIND == Filler::SHIFT) asm volatile("shf.l.wrap.b32 %0, %0, %0, 3;" : "+r"(to));
  }
  __device__ uint32_t result() const {
    uint32_t all = 0;
    for (uint32_t value : x) all ^= value;
    return all;
  }
};
