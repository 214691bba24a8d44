// mma.sync: the latency and issue interval of each shape, and what other instructions take from a stream of them.
#include "instructions.cuh"

// The operands are %0 to %7 for C and D, %8 to %15 for A, and %16 to %23 for B. A shape names those that it has.
#define EIGHT(kind, x) kind(x[0]), kind(x[1]), kind(x[2]), kind(x[3]), kind(x[4]), kind(x[5]), kind(x[6]), kind(x[7])
#define SHAPE(Name, Type, kind, words, instruction, a_list, b_list, c_list)                    \
  struct Name {                                                                                \
    using Word = Type;                                                                         \
    static constexpr int C_WORDS = words;                                                      \
    static __device__ void issue(Word* c, const Word* a, const Word* b) {                      \
      asm volatile(instruction " " c_list "," a_list "," b_list "," c_list ";"                 \
                   : EIGHT("+" kind, c) : EIGHT(kind, a), EIGHT(kind, b));                     \
    }                                                                                          \
  }
#define MMA(Name, shape, types, a, b, c) \
  SHAPE(Name, uint32_t, "r", c, "mma.sync.aligned." shape ".row.col." types, A##a, B##b, C##c)
#define A1 "{%8}"
#define A2 "{%8,%9}"
#define A4 "{%8,%9,%10,%11}"
#define A8 "{%8,%9,%10,%11,%12,%13,%14,%15}"
#define B1 "{%16}"
#define B2 "{%16,%17}"
#define B8 "{%16,%17,%18,%19,%20,%21,%22,%23}"
#define C2 "{%0,%1}"
#define C4 "{%0,%1,%2,%3}"
#define C8 "{%0,%1,%2,%3,%4,%5,%6,%7}"

MMA(F16K4, "m8n8k4", "f32.f16.f16.f32", 2, 2, 8);
MMA(F16K8, "m16n8k8", "f32.f16.f16.f32", 2, 1, 4);
MMA(F16K16, "m16n8k16", "f32.f16.f16.f32", 4, 2, 4);
MMA(HalfSumK8, "m16n8k8", "f16.f16.f16.f16", 2, 1, 2);
MMA(HalfSumK16, "m16n8k16", "f16.f16.f16.f16", 4, 2, 2);
MMA(Bf16K16, "m16n8k16", "f32.bf16.bf16.f32", 4, 2, 4);
MMA(Tf32K4, "m16n8k4", "f32.tf32.tf32.f32", 2, 1, 4);
MMA(Tf32K8, "m16n8k8", "f32.tf32.tf32.f32", 4, 2, 4);
MMA(S8M8, "m8n8k16", "s32.s8.s8.s32", 1, 1, 2);
MMA(S8K16, "m16n8k16", "s32.s8.s8.s32", 2, 1, 4);
MMA(S8K32, "m16n8k32", "s32.s8.s8.s32", 4, 2, 4);
SHAPE(F64M8, uint64_t, "l", 2, "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64", A1, B1, C2);
SHAPE(F64M16, uint64_t, "l", 4, "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64", A2, B1, C4);
SHAPE(Wmma, uint32_t, "r", 8, "wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32", A8, B8, C8);

constexpr size_t FRAGMENT_BYTES = 32 * KB;

// A warp's M x N instructions, with two sets of fragments that take turns, as in a GEMM's main loop.
template <class Mma, int M, int N>
struct WarpTile {
  typename Mma::Word a[2][M][8], b[2][N][8], c[M][N][8] = {};

  __device__ explicit WarpTile(const Probe& probe) {
    const volatile uint32_t* fragments = shared_words + threadIdx.x % WARP;
    for (int i = threadIdx.x; i < FRAGMENT_BYTES / 4; i += blockDim.x) shared_words[i] = random_halves(i);
    __syncthreads();
    for (int set = 0; set < 2; set++)
      for (int word = 0; word < 8; word++) {
        for (int m = 0; m < M; m++) a[set][m][word] = *(fragments += WARP);
        for (int n = 0; n < N; n++) b[set][n][word] = *(fragments += WARP);
      }
  }
  // Goes up and down the columns in turn, so that each instruction shares a fragment with the last.
  __device__ void issue(int set, int number) {
    int n = number / M, m = n % 2 ? M - 1 - number % M : number % M;
    Mma::issue(c[m][n], a[set][m], b[set][n]);
  }
  // Refills one fragment of A, or two of B.
  __device__ void load(int set, int number, uint32_t address) {
    if (number < M) return ldmatrix<4>(a[set][number], address);
    uint32_t words[4];
    ldmatrix<4>(words, address);
    for (int i = 0; i < 4; i++) b[set][2 * (number - M) + i / 2][i % 2] = words[i];
  }
  __device__ uint32_t result() const {
    typename Mma::Word all = 0;
    for (int i = 0; i < M * N; i++)
      for (int word = 0; word < Mma::C_WORDS; word++) all ^= c[i / N][i % N][word];
    return all ^ uint64_t(all) >> 32;
  }
};

constexpr int CHAIN = 64;

template <class Mma>
__global__ void dependent(Probe probe) {
  WarpTile<Mma, 1, 1> tile(probe);
  probe.time([&](int) {
#pragma unroll
    for (int i = 0; i < CHAIN; i++) tile.issue(0, 0);
  });
  probe.keep(tile.result());
}

// FILLERS other instructions and LOADS ldmatrix.x4 are spread over each set's M x N instructions.
template <class Mma, int M, int N, Filler KIND = Filler::NONE, int FILLERS = 0, int LOADS = 0, bool BARRIER = false>
__global__ void stream(Probe probe) {
  WarpTile<Mma, M, N> tile(probe);
  Fillers<KIND> fillers;
  uint32_t row = shared_base() + threadIdx.x % WARP * 16;
  probe.time([&](int iteration) {
#pragma unroll
    for (int i = 0; i < 2 * M * N; i++) {
      int set = i / (M * N), number = i % (M * N);
      if constexpr (LOADS > 0)
        if (number % 2 == 0 && number / 2 < LOADS) tile.load(!set, number / 2, row + iteration % 2 * 512 + i * 256);
      tile.issue(set, number);
#pragma unroll
      for (int filler = i * FILLERS / (M * N); filler < (i + 1) * FILLERS / (M * N); filler++) fillers.issue(filler);
      if (BARRIER && i == M * N - 1) __syncthreads();
    }
  });
  probe.keep(tile.result() ^ shared_words[fillers.result() % KB]);
}

// When each of a scheduler's warps ends a stream of the same length shows which of them it favours.
template <class Mma>
__global__ void __launch_bounds__(512) race(Probe probe, int* finished) {
  WarpTile<Mma, 2, 4> tile(probe);
  uint32_t start = clock();
  probe.time([&](int iteration) {
#pragma unroll
    for (int i = 0; i < 64; i++) tile.issue(i / 8 % 2, i % 8);
    if (iteration == probe.iterations - 1) finished[threadIdx.x / WARP] = uint32_t(clock()) - start;
  });
  probe.keep(tile.result());
}

template <class Mma>
void measure_race(const char* name) {
  for (int warps : {2, 3, 4}) {
    Buffer<int> finished(warps * SCHEDULERS);
    time_first_block(race<Mma>, {1, warps * SCHEDULERS * WARP, FRAGMENT_BYTES}, 100, finished.data);
    report(format("race.%s.warps_%d.finished_at.cycles", name, warps), finished.read());
  }
}

// Cycles for each MMA of one scheduler, by the warps that it has.
void report_intervals(const std::string& name, void (*kernel)(Probe), int tile) {
  for (int warps : {1, 2, 4})
    if (Grid grid{1, warps * SCHEDULERS * WARP, FRAGMENT_BYTES}; fits(kernel, grid.threads))
      report(name + format(".warps_%d.cycles", warps), cycles_per_iteration(kernel, grid) / (2 * tile * warps));
}

template <class Mma>
void measure_shape(const std::string& name) {
  report("mma." + name + ".latency_cycles", cycles_per_iteration(dependent<Mma>, {1, WARP, FRAGMENT_BYTES}) / CHAIN);
  report_intervals("mma." + name, stream<Mma, 4, 4>, 16);
}

template <class Mma, Filler KIND, int... FILLERS>
void measure_fillers(const std::string& name) {
  (report_intervals("mma_mix." + name + format("_%d", FILLERS), stream<Mma, 4, 8, KIND, FILLERS>, 32), ...);
}

// The names give how many of each instruction go with 32 MMAs.
template <class Mma>
void measure_mixes(const std::string& type) {
  report_intervals("mma_mix." + type + ".alone", stream<Mma, 4, 8>, 32);
  measure_fillers<Mma, Filler::LOP3, 16, 32>(type + ".lop3");
  report_intervals("mma_mix." + type + ".ldsm_8", stream<Mma, 4, 8, Filler::NONE, 0, 8>, 32);
}

template <class Mma>
void measure_more_mixes(const std::string& type) {
  measure_fillers<Mma, Filler::LOP3, 8, 64>(type + ".lop3");
  measure_fillers<Mma, Filler::IMAD, 8, 16, 32, 64>(type + ".imad");
  measure_fillers<Mma, Filler::SHIFT, 32>(type + ".shift");
  report_intervals("mma_mix." + type + ".ldsm_4", stream<Mma, 4, 8, Filler::NONE, 0, 4>, 32);
  report_intervals("mma_mix." + type + ".ldsm_12", stream<Mma, 4, 4, Filler::NONE, 0, 6>, 16);
  report_intervals("mma_mix." + type + ".ldsm_8_lop3_32", stream<Mma, 4, 8, Filler::LOP3, 32, 8>, 32);
  report_intervals("mma_mix." + type + ".ldsm_8_barrier", stream<Mma, 4, 8, Filler::NONE, 0, 8, true>, 32);
}

template <class Mma>
void measure_clocks() {
  constexpr int SIDE = 4, WARPS_EACH = 2, THREADS = WARPS_EACH * SCHEDULERS * WARP;
  auto kernel = stream<Mma, SIDE, SIDE>;
  report_clocks("mma", kernel, {1, THREADS, FRAGMENT_BYTES});
  report("mma.all_sms.cycles", cycles_per_iteration(kernel, every_sm(THREADS)) / (2 * SIDE * SIDE * WARPS_EACH));
}

int main() {
#if SM == 70
  measure_shape<F16K4>("f16.m8n8k4");
  measure_clocks<F16K4>();
#endif
#if SM >= 70
  measure_shape<Wmma>("wmma_f16.m16n16k16");
#endif
#if SM >= 75
  measure_shape<F16K8>("f16.m16n8k8");
  measure_shape<HalfSumK8>("f16_f16.m16n8k8");
  measure_shape<S8M8>("s8.m8n8k16");
#endif
#if SM == 75
  measure_clocks<F16K8>();
#endif
#if SM >= 80
  measure_shape<F16K16>("f16.m16n8k16");
  measure_shape<HalfSumK16>("f16_f16.m16n8k16");
  measure_shape<Bf16K16>("bf16.m16n8k16");
  measure_shape<Tf32K4>("tf32.m16n8k4");
  measure_shape<Tf32K8>("tf32.m16n8k8");
  measure_shape<S8K16>("s8.m16n8k16");
  measure_shape<S8K32>("s8.m16n8k32");
  measure_shape<F64M8>("f64.m8n8k4");
  measure_mixes<F16K16>("f16");
  measure_mixes<HalfSumK16>("f16_f16");
  measure_mixes<S8K32>("s8");
  measure_more_mixes<F16K16>("f16");
  measure_race<F16K16>("f16"), measure_race<F64M8>("f64");
  measure_clocks<F16K16>();
#endif
#if SM >= 90
  measure_shape<F64M16>("f64.m16n8k4");
#endif
}
