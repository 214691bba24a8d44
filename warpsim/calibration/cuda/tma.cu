// The tensor memory accelerator: the latency and rate of loads and stores, by box, with multicast and past the edge.
#include <cuda.h>

#include "mbarrier.cuh"

constexpr int SLOT_BYTES = 16 * KB, PANEL_BYTES = 1024, MATRIX_ROWS = 128;

// Of f16 values. Each block, or each cluster, goes round and round its own panel of the matrix.
struct Box {
  int rows, row_bytes;

  __host__ __device__ int bytes() const { return rows * row_bytes; }
  __device__ int x(int panel, unsigned step) const {
    return (panel * PANEL_BYTES + step * row_bytes % PANEL_BYTES) / 2;
  }
};

CUtensorMap tensor_map(Box box, int rows = MATRIX_ROWS) {
  static Buffer<char> matrix(MATRIX_ROWS * sm_count() * PANEL_BYTES);
  cuuint64_t pitch = sm_count() * PANEL_BYTES, sizes[]{pitch / 2, cuuint64_t(rows)};
  cuuint32_t box_sizes[]{cuuint32_t(box.row_bytes / 2), cuuint32_t(box.rows)}, strides[]{1, 1};
  auto swizzle = box.row_bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
               : box.row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B;
  CUtensorMap map;
  decltype(cuTensorMapEncodeTiled)* encode;
  CHECK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, cudaEnableDefault));
  CHECK(cudaError_t(encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, matrix.data, sizes, &pitch, box_sizes, strides,
                           CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                           CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)));
  return map;
}

template <int CLUSTER>
__device__ inline void load_box(uint32_t to, const CUtensorMap& map, int x, int y, Mbarrier full) {
#define LOAD "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
  if constexpr (CLUSTER == 1)
    asm volatile(LOAD " [%0], [%1, {%2,%3}], [%4];" ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(full.address) : "memory");
  else
    asm volatile(LOAD ".multicast::cluster [%0], [%1, {%2,%3}], [%4], %5;"
                 ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(full.address), "h"(uint16_t((1 << CLUSTER) - 1)) : "memory");
}

// STAGES batches of BATCH boxes are in flight, each with one barrier. In a cluster, each block loads boxes for all.
template <unsigned STAGES, int BATCH, int CLUSTER = 1>
__global__ void loads(Probe probe, const __grid_constant__ CUtensorMap map, Box box, int first_row) {
  int rank = blockIdx.x % CLUSTER, row = first_row + rank * box.rows;
  auto full = [](unsigned step) { return Mbarrier{shared_base() + step % STAGES * 8}; };
  auto load = [&](unsigned step) {
    uint32_t stage = shared_base() + KB + step % STAGES * BATCH * SLOT_BYTES + rank * box.bytes();
    full(step).expect(BATCH * CLUSTER * box.bytes());
    for (int i = 0; i < BATCH; i++)
      load_box<CLUSTER>(stage + i * SLOT_BYTES, map, box.x(blockIdx.x / CLUSTER, step * BATCH + i), row, full(step));
  };
  for (int step = 0; step < STAGES; step++) full(step).init();
  cluster_sync();
  for (int step = 0; step < STAGES - 1; step++) load(step);
  probe.time([&](unsigned step) { load(step + STAGES - 1), full(step).wait(step / STAGES); });
  for (unsigned step = probe.iterations; step < probe.iterations + STAGES - 1; step++) full(step).wait(step / STAGES);
  cluster_sync();
}

enum class Until { NEXT, READ, WRITTEN };

template <Until UNTIL>
__global__ void stores(Probe probe, const __grid_constant__ CUtensorMap map, Box box) {
  probe.time([&](int step) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1,%2}], [%3];"
                 "cp.async.bulk.commit_group;"
                 ::"l"(&map), "r"(box.x(blockIdx.x, step)), "r"(0), "r"(shared_base()) : "memory");
    if constexpr (UNTIL == Until::NEXT) asm volatile("cp.async.bulk.wait_group.read 4;");
    if constexpr (UNTIL == Until::READ) asm volatile("cp.async.bulk.wait_group.read 0;");
    if constexpr (UNTIL == Until::WRITTEN) asm volatile("cp.async.bulk.wait_group 0;");
  });
  asm volatile("cp.async.bulk.wait_group 0;");
}

Grid on_sms(int count, unsigned cluster = 1) { return {count, 1, whole_sm(), cluster}; }

// From before the barrier is armed until the waiting thread runs again.
template <int CLUSTER = 1>
double load_latency(Box box) {
  return cycles_per_iteration(loads<1, 1, CLUSTER>, on_sms(CLUSTER, CLUSTER), tensor_map(box), box, 0);
}

// For each box of one SM's stream.
template <int CLUSTER = 1>
double load_interval(int sms, Box box, int rows_inside = MATRIX_ROWS) {
  constexpr int BATCH = 3;
  CUtensorMap map = tensor_map(box, std::max(rows_inside, 1));
  int first_row = rows_inside ? 0 : MATRIX_ROWS;
  return cycles_per_iteration(loads<2, BATCH, CLUSTER>, on_sms(sms, CLUSTER), map, box, first_row) / BATCH;
}

void measure_box(Box box) {
  std::string name = format(".rows_%d.bytes_%d", box.rows, box.row_bytes);
  CUtensorMap map = tensor_map(box);
  report("tma.load" + name + ".latency_cycles", load_latency(box));
  report("tma.load" + name + ".one_sm.cycles", load_interval(1, box));
  report("tma.load" + name + ".all_sms.cycles", load_interval(sm_count(), box));
  report("tma.store" + name + ".read_cycles", cycles_per_iteration(stores<Until::READ>, on_sms(1), map, box));
  report("tma.store" + name + ".written_cycles", cycles_per_iteration(stores<Until::WRITTEN>, on_sms(1), map, box));
  report("tma.store" + name + ".one_sm.cycles", cycles_per_iteration(stores<Until::NEXT>, on_sms(1), map, box));
}

// Boxes of 128 rows, of which only some are inside the tensor.
void measure_edges(int row_bytes) {
  for (int inside : {64, 16, 0})
    for (int sms : {1, sm_count()})
      report(format("tma.edge.bytes_%d.inside_%d.%s.cycles", row_bytes, inside, sms == 1 ? "one_sm" : "all_sms"),
             load_interval(sms, {MATRIX_ROWS, row_bytes}, inside));
}

int main() {
  for (Box box : {Box{1, LINE}, {16, LINE}, {64, LINE}, {128, LINE}, {128, 64}, {128, 32}}) measure_box(box);
  Box row{1, LINE};
  report("tma.load.first_of_kernel.cycles", cold_cycles(loads<1, 1>, on_sms(1), tensor_map(row), row, 0));
  measure_edges(64), measure_edges(LINE);
  Box half{MATRIX_ROWS / 2, LINE};
  report("tma.multicast.latency_cycles", load_latency<2>(half));
  report("tma.multicast.one_cluster.cycles", load_interval<2>(2, half));
  report("tma.multicast.all_sms.cycles", load_interval<2>(sm_count(), half));
}
