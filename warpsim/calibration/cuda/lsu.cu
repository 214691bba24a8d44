// The load/store unit: shared memory by width and bank conflict, and what global accesses take from the same pipeline.
#include "instructions.cuh"

constexpr int UNROLL = 64, IN_FLIGHT = 8;
constexpr size_t SHARED_BYTES = 32 * KB;

template <int BYTES>
struct Lds {
  static __device__ void issue(uint32_t* words, uint32_t address) { load_shared<BYTES>(words, address); }
};

template <int BYTES>
struct Sts {
  static __device__ void issue(uint32_t* words, uint32_t address) { store_shared<BYTES>(address, words); }
};

template <int MATRICES, bool TRANSPOSED = false>
struct Ldsm {
  static __device__ void issue(uint32_t* words, uint32_t address) { ldmatrix<MATRICES, TRANSPOSED>(words, address); }
};

// Lane l is at (l / group % period) * stride bytes.
struct Lanes {
  int stride, group = 1, period = WARP;

  __device__ uint32_t offset() const { return threadIdx.x % WARP / group % period * stride; }
};

// Each word holds its own address.
__global__ void chase(Probe probe) {
  uint32_t address = shared_words[threadIdx.x] = shared_base() + 4 * threadIdx.x;
  probe.time([&](int) {
#pragma unroll
    for (int i = 0; i < UNROLL; i++) load_shared<4>(&address, address);
  });
  probe.keep(address);
}

// LAST is the register that arrives last.
template <class Load, int LAST>
__global__ void dependent(Probe probe, Lanes lanes) {
  uint32_t words[4], address = shared_base() + lanes.offset();
  for (int i = threadIdx.x; i < SHARED_BYTES / 4; i += WARP) shared_words[i] = 0;
  probe.time([&](int) {
#pragma unroll
    for (int i = 0; i < UNROLL; i++) {
      Load::issue(words, address);
      address ^= words[LAST];
    }
  });
  probe.keep(address);
}

template <class Access>
__global__ void __launch_bounds__(512) independent(Probe probe, Lanes lanes) {
  uint32_t words[IN_FLIGHT][4] = {}, all = 0, address = shared_base() + lanes.offset();
  for (int i = 0; i < 4 * IN_FLIGHT; i++) words[i / 4][i % 4] = probe.zero() + i;
  probe.time([&](int iteration) {
#pragma unroll
    for (int i = 0; i < UNROLL; i++) {
      all ^= words[i % IN_FLIGHT][0];
      Access::issue(words[i % IN_FLIGHT], address + (iteration % 2 + 2 * i) * LINE);
    }
  });
  probe.keep(all);
}

template <class Access>
void measure_rate(const std::string& name, Lanes lanes, std::vector<int> warp_counts = {16}) {
  for (int warps : warp_counts)
    report("shared." + name + format(".warps_%d.cycles", warps),
           cycles_per_iteration(independent<Access>, {1, warps * WARP, SHARED_BYTES}, lanes) / (UNROLL * warps));
}

// The latency includes the one ALU instruction that makes the next address.
template <class Load, int LAST>
void measure_load(const std::string& name, Lanes lanes, std::vector<int> warp_counts = {16}) {
  report("shared." + name + ".round_trip_cycles",
         cycles_per_iteration(dependent<Load, LAST>, {1, WARP, SHARED_BYTES}, lanes) / UNROLL);
  measure_rate<Load>(name, lanes, warp_counts);
}

template <int BYTES>
void measure_width() {
  std::string load = format("lds_%d", BYTES), store = format("sts_%d", BYTES);
  measure_load<Lds<BYTES>, BYTES / 4 - 1>(load, {BYTES}, {1, 4, 16});
  measure_rate<Sts<BYTES>>(store, {BYTES}, {1, 4, 16});
  for (int ways : {2, 8}) {
    measure_load<Lds<BYTES>, BYTES / 4 - 1>(load + format(".conflict_%d", ways), {BYTES * ways});
    measure_rate<Sts<BYTES>>(store + format(".conflict_%d", ways), {BYTES * ways});
  }
  measure_load<Lds<BYTES>, BYTES / 4 - 1>(load + ".broadcast", {0}, {1, 16});
  measure_rate<Lds<BYTES>>(load + ".pairs", {BYTES, 2});
  measure_rate<Lds<BYTES>>(load + ".pairs_of_8", {BYTES, 2, 8});
  measure_rate<Lds<BYTES>>(load + ".period_2", {BYTES, 1, 2});
  measure_rate<Lds<BYTES>>(load + ".period_4", {BYTES, 1, 4});
  measure_rate<Lds<BYTES>>(load + ".period_8", {BYTES, 1, 8});
}

enum class Global { LOAD, LOAD_PAST_L1, STORE, COPY, COPY_PAST_L1 };

template <Global KIND, int BYTES>
__device__ inline uint32_t access_global(char* address, uint32_t to) {
  using Words = std::conditional_t<BYTES == 4, uint32_t, std::conditional_t<BYTES == 8, uint2, uint4>>;
  uint32_t words[4] = {};
  if constexpr (KIND == Global::LOAD) *(Words*)words = __ldca((Words*)address);
  if constexpr (KIND == Global::LOAD_PAST_L1) *(Words*)words = __ldcg((Words*)address);
  if constexpr (KIND == Global::STORE) __stwb((Words*)address, Words{to});
  if constexpr (KIND == Global::COPY) cp_async<BYTES, Cache::L1>(to, address);
  if constexpr (KIND == Global::COPY_PAST_L1) cp_async<BYTES, Cache::L2>(to, address);
  return words[0] ^ words[1] ^ words[2] ^ words[3];
}

constexpr int WARPS = 8, ACCESSES = 8, PITCH = (2 * ACCESSES + 1) * LINE, ACCESS_BYTES = VECTOR * WARP;
constexpr size_t LOADED_BYTES = 4 * KB, COPIED_BYTES = 2 * ACCESSES * WARPS * ACCESS_BYTES;

// A warp's access covers one `segment` of each of several rows. SHARED_LOADS of four wavefronts each go with it.
template <Global KIND, int BYTES, int SHARED_LOADS>
__global__ void __launch_bounds__(WARPS * WARP) global_accesses(Probe probe, char* data, int segment) {
  constexpr bool HITS = KIND == Global::LOAD || KIND == Global::COPY;
  uint32_t warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, offset = lane * BYTES, all = 0, words[4];
  char* address = data + (offset / segment + (HITS ? 0 : warp * WARP)) * PITCH + offset % segment;
  probe.time([&](int iteration) {
    uint32_t loaded[ACCESSES];
#pragma unroll
    for (int i = 0; i < ACCESSES; i++) {
      int turn = iteration % 2 * ACCESSES + i;
      uint32_t to = shared_base() + LOADED_BYTES + (turn * WARPS + warp) * ACCESS_BYTES + offset;
      loaded[i] = access_global<KIND, BYTES>(address + (HITS ? iteration % 2 + i : turn) * LINE, to);
      for (int load = 0; load < SHARED_LOADS; load++)
        load_shared<VECTOR>(words, shared_base() + load * ACCESS_BYTES + lane * VECTOR);
    }
    for (uint32_t value : loaded) all ^= value;
    if constexpr (KIND == Global::COPY || KIND == Global::COPY_PAST_L1) cp_async_wait<1>();
  });
  probe.keep(all);
}

template <Global KIND, int BYTES>
void measure_global(const char* name) {
  constexpr int SHARED_LOADS = 8, WAVEFRONTS = SHARED_LOADS * ACCESS_BYTES / LINE;
  constexpr bool COPIES = KIND == Global::COPY || KIND == Global::COPY_PAST_L1;
  static Buffer<char> data(MB);
  Grid grid{1, WARPS * WARP, LOADED_BYTES + (COPIES ? COPIED_BYTES : 0)};
  for (int segment : {BYTES, 32, 64, 128}) {
    std::string prefix = format("global.%s_%d.segment_%d", name, BYTES, segment);
    double alone = cycles_per_iteration(global_accesses<KIND, BYTES, 0>, grid, data.data, segment);
    double mixed = cycles_per_iteration(global_accesses<KIND, BYTES, SHARED_LOADS>, grid, data.data, segment);
    report(prefix + ".cycles", alone / (ACCESSES * WARPS));
    report(prefix + ".added_cycles", mixed / (ACCESSES * WARPS) - WAVEFRONTS);
  }
}

template <int BYTES>
void measure_globals() {
  measure_global<Global::LOAD, BYTES>("ldg");
  measure_global<Global::LOAD_PAST_L1, BYTES>("ldg_cg");
  measure_global<Global::STORE, BYTES>("stg");
#if SM >= 80
  measure_global<Global::COPY, BYTES>("cp_async_ca");
#endif
}

int main() {
  report("shared.latency_cycles", cycles_per_iteration(chase, {1, WARP, KB}) / UNROLL);
  measure_width<4>(), measure_width<8>(), measure_width<16>();
#if SM >= 75
  measure_load<Ldsm<1>, 0>("ldsm_1", {16}, {1, 4, 16});
  measure_load<Ldsm<2>, 1>("ldsm_2", {16}, {1, 4, 16});
  measure_load<Ldsm<4>, 3>("ldsm_4", {16}, {1, 4, 16});
  measure_load<Ldsm<4, true>, 3>("ldsm_4_trans", {16}, {1, 4, 16});
  measure_load<Ldsm<4>, 3>("ldsm_4.conflict_2", {32});
#endif
  measure_globals<4>(), measure_globals<8>(), measure_globals<16>();
#if SM >= 80
  measure_global<Global::COPY_PAST_L1, 16>("cp_async_cg");
#endif
}
