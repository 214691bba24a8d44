// The arithmetic pipes: the latency and issue interval of each, and the outer product at the heart of a SIMT GEMM.
#include "instructions.cuh"

#define OPERATION(Name, Type, kind, text)                                     \
  struct Name {                                                               \
    using Word = Type;                                                        \
    static __device__ void issue(Word& x, Word a, Word b) {                   \
      asm volatile(text : "+" kind(x) : kind(a), kind(b));                    \
    }                                                                         \
  }

OPERATION(Shift, uint32_t, "r", "shf.l.wrap.b32 %0, %0, %1, 3;");
OPERATION(Ffma, uint32_t, "r", "fma.rn.f32 %0, %0, %1, %2;");
OPERATION(Imad, uint32_t, "r", "mad.lo.u32 %0, %0, %1, %2;");
OPERATION(Dp4a, uint32_t, "r", "dp4a.s32.s32 %0, %0, %1, %2;");
OPERATION(Hfma2, uint32_t, "r", "fma.rn.f16x2 %0, %0, %1, %2;");
OPERATION(Dfma, uint64_t, "l", "fma.rn.f64 %0, %0, %1, %2;");
OPERATION(Exp2, uint32_t, "r", "ex2.approx.ftz.f32 %0, %0;");
OPERATION(PackHalves, uint32_t, "r", "cvt.rn.f16x2.f32 %0, %0, %1;");
OPERATION(IntToFloat, uint32_t, "r", "cvt.rn.f32.s32 %0, %0;");
OPERATION(FloatToInt, uint32_t, "r", "cvt.rni.s32.f32 %0, %0;");
OPERATION(Shuffle, uint32_t, "r", "shfl.sync.idx.b32 %0, %0, %1, 31, -1;");

constexpr int UNROLL = 256;

// With one chain, each instruction waits for the last.
template <class Operation, int CHAINS>
__global__ void chains(Probe probe) {
  typename Operation::Word x[CHAINS], a = probe.zero() + 1, b = probe.zero() + 2, all = 0;
  for (int i = 0; i < CHAINS; i++) x[i] = threadIdx.x + i;
  probe.time([&](int) {
#pragma unroll
    for (int i = 0; i < UNROLL; i++) Operation::issue(x[i % CHAINS], a, b);
  });
  for (auto value : x) all ^= value;
  probe.keep(all ^ uint64_t(all) >> 32);
}

template <class Operation>
void measure_pipe(const std::string& name) {
  report("pipe." + name + ".latency_cycles", cycles_per_iteration(chains<Operation, 1>, {1, WARP}) / UNROLL);
  report("pipe." + name + ".interval_cycles",
         cycles_per_iteration(chains<Operation, 8>, {1, 4 * SCHEDULERS * WARP}) / (4 * UNROLL));
}

struct Floats {
  static __device__ void issue(uint32_t& c, uint32_t a, uint32_t b) {
    c = __float_as_uint(fmaf(__uint_as_float(a), __uint_as_float(b), __uint_as_float(c)));
  }
};

struct Bytes {
  static __device__ void issue(uint32_t& c, uint32_t a, uint32_t b) { c = __dp4a(int(a), int(b), int(c)); }
};

constexpr int STEPS = 8, TILE = 8;

// Each step is an 8 x 8 outer product, with LOADS 16-byte loads of the next step's fragments.
template <class Product, int LOADS>
__global__ void __launch_bounds__(512) outer_products(Probe probe) {
  uint32_t fragments[2][2 * TILE], c[TILE][TILE] = {}, all = 0, lane = threadIdx.x % WARP;
  uint32_t a_address = shared_base() + (lane / 16 * 2 + lane % 2) * 16, b_address = shared_base() + lane % 16 / 2 * 16;
  for (int i = 0; i < 4 * TILE; i++) load_shared<4>(&fragments[i % 2][i / 2], a_address + 4 * i);
  probe.time([&](int) {
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      for (int i = 0; i < LOADS; i++)
        load_shared<16>(fragments[(step + 1) % 2] + 4 * i, (i < 2 ? a_address : b_address) + (4 * step + i) * LINE);
#pragma unroll
      for (int i = 0; i < TILE * TILE; i++) {
        int n = i / TILE, m = n % 2 ? TILE - 1 - i % TILE : i % TILE;
        Product::issue(c[m][n], fragments[step % 2][m], fragments[step % 2][TILE + n]);
      }
    }
  });
  for (int i = 0; i < TILE * TILE; i++) all ^= c[i / TILE][i % TILE];
  probe.keep(all);
}

template <class Product, int LOADS>
void measure_outer_products(const char* name) {
  for (int warps : {1, 2, 4}) {
    double cycles = cycles_per_iteration(outer_products<Product, LOADS>, {1, warps * SCHEDULERS * WARP, 8 * KB});
    report(format("outer_product.%s.lds_%d.warps_%d.cycles", name, LOADS, warps), cycles / (STEPS * warps));
  }
}

// Sixteen FFMAs that read one register each, and a load of BYTES in each lane. Any cycle past 17 is the load's.
template <int BYTES>
__global__ void __launch_bounds__(512) ffmas_and_load(Probe probe) {
  uint32_t x[16], words[4];
  for (int i = 0; i < 16; i++) x[i] = threadIdx.x + i;
  probe.time([&](int) {
#pragma unroll
    for (int i = 0; i < UNROLL; i++) {
      if (i % 16 == 0) load_shared<BYTES>(words, shared_base() + threadIdx.x % 2 * BYTES + 2 * i);
      asm volatile("fma.rn.f32 %0, %0, %0, 0f3F800000;" : "+r"(x[i % 16]));
    }
  });
  for (int i = 1; i < 16; i++) x[0] ^= x[i];
  probe.keep(x[0]);
}

template <int BYTES>
void measure_write_back() {
  report(format("ffma_16.lds_%d.cycles", BYTES),
         cycles_per_iteration(ffmas_and_load<BYTES>, {1, 4 * SCHEDULERS * WARP, KB}) / (4 * UNROLL / 16));
}

int main() {
  measure_pipe<Shift>("alu");
  measure_pipe<Ffma>("fma");
  measure_pipe<Imad>("imad");
  measure_pipe<Dp4a>("dp4a");
  measure_pipe<Hfma2>("fp16");
  measure_pipe<Dfma>("fp64");
  measure_pipe<Exp2>("xu");
  measure_pipe<IntToFloat>("int_to_float");
  measure_pipe<FloatToInt>("float_to_int");
  measure_pipe<Shuffle>("shuffle");
#if SM >= 80
  measure_pipe<PackHalves>("pack_halves");
#endif
  measure_write_back<4>(), measure_write_back<8>(), measure_write_back<16>();
  measure_outer_products<Floats, 4>("ffma");
  measure_outer_products<Bytes, 0>("dp4a");
  measure_outer_products<Bytes, 4>("dp4a");
  report("clock.ffma.all_sms.mhz", sustained_mhz(chains<Ffma, 8>, every_sm(512), 0.2));
}
