// wgmma: its rate and latency by N, how many a warp can queue, and how it shares the banks with other loads.
#include "instructions.cuh"

// The accumulators are PTX registers that the kernel declares. Each macro doubles the list of their names.
#define D4(p) p "0," p "1," p "2," p "3"
#define D8(p) D4(p "a") "," D4(p "b")
#define D16(p) D8(p "a") "," D8(p "b")
#define D32(p) D16(p "a") "," D16(p "b")
#define D64(p) D32(p "a") "," D32(p "b")
#define D128(p) D64(p "a") "," D64(p "b")
#define A_SHARED "%0"
#define A_REGISTERS "{%2,%3,%4,%5}"

#define WGMMA(Name, shape, D, a, flags)                                                                        \
  struct Name {                                                                                                \
    static __device__ void declare() { asm volatile(".reg .b32 " D("d") ";"); }                                \
    template <int ACCUMULATE>                                                                                  \
    static __device__ void issue(uint64_t a_tile, uint64_t b_tile, const uint32_t* x) {                        \
      asm volatile("wgmma.mma_async.sync.aligned." shape " {" D("d") "}, " a ", %1, %6" flags ";"              \
                   ::"l"(a_tile), "l"(b_tile), "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "n"(ACCUMULATE));   \
    }                                                                                                          \
    static __device__ uint32_t result() {                                                                      \
      uint32_t value;                                                                                          \
      asm volatile("mov.b32 %0, " FIRST_##D ";" : "=r"(value));                                                \
      return value;                                                                                            \
    }                                                                                                          \
  }
#define FIRST_D8 "da0"
#define FIRST_D16 "daa0"
#define FIRST_D32 "daaa0"
#define FIRST_D64 "daaaa0"
#define FIRST_D128 "daaaaa0"
#define F16(n, D)                                                                     \
  WGMMA(Shared##n, "m64n" #n "k16.f32.f16.f16", D, A_SHARED, ", 1, 1, 0, 0");         \
  WGMMA(Registers##n, "m64n" #n "k16.f32.f16.f16", D, A_REGISTERS, ", 1, 1, 0")

F16(16, D8);
F16(32, D16);
F16(64, D32);
F16(128, D64);
F16(256, D128);
WGMMA(Transposed128, "m64n128k16.f32.f16.f16", D64, A_SHARED, ", 1, 1, 1, 1");
WGMMA(Bf16, "m64n256k16.f32.bf16.bf16", D128, A_SHARED, ", 1, 1, 0, 0");
WGMMA(Tf32, "m64n256k8.f32.tf32.tf32", D128, A_SHARED, ", 1, 1");
WGMMA(Fp8, "m64n256k32.f32.e4m3.e4m3", D128, A_SHARED, ", 1, 1");
WGMMA(S8, "m64n256k32.s32.s8.s8", D128, A_SHARED, "");

constexpr int WARPGROUP = 4 * WARP, BATCH = 8;
constexpr size_t TILE_BYTES = 48 * KB;

template <int PENDING>
__device__ inline void wgmma_wait() {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Tiles with rows of 128 bytes, swizzled, of which an instruction takes 32.
template <class Wgmma>
struct Tiles {
  uint32_t fragment[4];

  __device__ Tiles() {
    for (int i = threadIdx.x; i < TILE_BYTES / 4; i += blockDim.x) shared_words[i] = random_halves(i);
    for (int i = 0; i < 4; i++) fragment[i] = random_halves(4 * threadIdx.x + i);
    asm volatile("fence.proxy.async;");
    __syncthreads();
    Wgmma::declare();
    fence(), issue<0>(0), wgmma_wait<0>();
  }
  static __device__ void fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
  static __device__ uint64_t descriptor(uint32_t offset) {
    constexpr uint64_t SWIZZLE_128 = 1ull << 62, EIGHT_ROWS = uint64_t(8 * LINE / 16) << 32, LEADING = 64 << 16;
    return SWIZZLE_128 | EIGHT_ROWS | LEADING | (shared_base() + offset) / 16 % (1 << 14);
  }
  template <int ACCUMULATE = 1>
  __device__ void issue(int k) const {
    Wgmma::template issue<ACCUMULATE>(descriptor(k % 4 * 32), descriptor(8 * KB + k % 4 * 32), fragment);
  }
};

// Each warp also reads LOADS x 512 bytes of shared memory for each wgmma.
template <class Wgmma, int COUNT, int PENDING, int LOADS = 0>
__global__ void __launch_bounds__(2 * WARPGROUP) batches(Probe probe) {
  Tiles<Wgmma> tiles;
  uint32_t words[4];
  probe.time([&](int) {
    tiles.fence();
#pragma unroll
    for (int k = 0; k < COUNT; k++) tiles.issue(k);
#pragma unroll
    for (int i = 0; i < COUNT * LOADS; i++) load_shared<16>(words, shared_base() + i * 512 + threadIdx.x % WARP * 16);
    wgmma_wait<PENDING>();
  });
  wgmma_wait<0>();
  probe.keep(Wgmma::result());
}

template <class Wgmma>
__global__ void __launch_bounds__(WARPGROUP) time_issues(int* cycles) {
  Tiles<Wgmma> tiles;
  uint32_t times[2 * BATCH + 1];
#pragma unroll 1
  for (int pass = 0; pass < 2; pass++) {
    tiles.fence();
    times[0] = clock();
#pragma unroll
    for (int k = 0; k < 2 * BATCH; k++) tiles.issue(k), times[k + 1] = clock();
    wgmma_wait<0>();
  }
  shared_words[threadIdx.x] = Wgmma::result();
  for (int k = 0; k < 2 * BATCH; k++) cycles[k] = times[k + 1] - times[0];
}

double cycles(void (*kernel)(Probe), int warpgroups) {
  return cycles_per_iteration(kernel, {1, warpgroups * WARPGROUP, TILE_BYTES});
}

template <class Wgmma>
void measure(const std::string& name) {
  report("wgmma." + name + ".latency_cycles", cycles(batches<Wgmma, 1, 0>, 1));
  report("wgmma." + name + ".interval_cycles", cycles(batches<Wgmma, BATCH, 1>, 2) / (BATCH * 2));
}

template <class Wgmma>
void measure_contention(const std::string& name) {
  report("wgmma." + name + ".lds_32_wavefronts.cycles", cycles(batches<Wgmma, BATCH, 1, 2>, 2) / (BATCH * 2));
  report("wgmma." + name + ".lds_64_wavefronts.cycles", cycles(batches<Wgmma, BATCH, 1, 4>, 2) / (BATCH * 2));
  Buffer<int> issued(2 * BATCH);
  launch(time_issues<Wgmma>, {1, WARPGROUP, TILE_BYTES}, issued.data);
  report("wgmma." + name + ".issued_at.cycles", issued.read());
}

int main() {
  measure<Shared16>("f16.n16.ss"), measure<Registers16>("f16.n16.rs");
  measure<Shared32>("f16.n32.ss"), measure<Registers32>("f16.n32.rs");
  measure<Shared64>("f16.n64.ss"), measure<Registers64>("f16.n64.rs");
  measure<Shared128>("f16.n128.ss"), measure<Registers128>("f16.n128.rs");
  measure<Shared256>("f16.n256.ss"), measure<Registers256>("f16.n256.rs");
  measure<Transposed128>("f16.n128.transposed");
  measure<Bf16>("bf16.n256.ss"), measure<Tf32>("tf32.n256.ss"), measure<Fp8>("fp8.n256.ss"), measure<S8>("s8.n256.ss");
  measure_contention<Shared128>("f16.n128.ss"), measure_contention<Registers128>("f16.n128.rs");
  measure_contention<Shared256>("f16.n256.ss");
  report_clocks("wgmma", batches<Shared256, BATCH, 1>, {1, 2 * WARPGROUP, TILE_BYTES});
}
