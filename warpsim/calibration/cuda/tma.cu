// The tensor memory accelerator: the latency and rate of loads and stores, by box, with multicast and past the edge.
#include <cuda.h>

#include "mbarrier.cuh"

constexpr int STAGES = 8, STAGE_BYTES = 16 * KB, PANEL_BYTES = 1024, MATRIX_ROWS = 128;

// Each block, or each cluster, goes round and round a panel of PANEL_BYTES columns.
struct Box {
  int rows, row_bytes;

  __host__ __device__ int bytes() const { return rows * row_bytes; }
  __device__ int column(int panel, int step) const { return panel * PANEL_BYTES + step * row_bytes % PANEL_BYTES; }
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

// In a cluster of two, each block loads a box for both.
template <int DEPTH, int CLUSTER = 1>
__global__ void loads(Probe probe, const __grid_constant__ CUtensorMap map, Box box, int first_row) {
  int rank = blockIdx.x % CLUSTER, row = first_row + rank * box.rows;
  auto full = [](int step) { return Mbarrier{shared_base() + STAGES * STAGE_BYTES + step % DEPTH * 8}; };
  auto load = [&](int step) {
    uint32_t to = shared_base() + step % DEPTH * STAGE_BYTES + rank * box.bytes();
    int x = box.column(blockIdx.x / CLUSTER, step) / 2;
    full(step).expect(CLUSTER * box.bytes());
    if constexpr (CLUSTER == 1)
      asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2,%3}], [%4];"
                   ::"r"(to), "l"(&map), "r"(x), "r"(row), "r"(full(step).address) : "memory");
    else
      asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                   " [%0], [%1, {%2,%3}], [%4], %5;"
                   ::"r"(to), "l"(&map), "r"(x), "r"(row), "r"(full(step).address), "h"(uint16_t(3)) : "memory");
  };
  for (int step = 0; step < DEPTH; step++) full(step).init();
  cluster_sync();
  for (int step = 0; step < DEPTH - 1; step++) load(step);
  probe.time([&](int step) { load(step + DEPTH - 1), full(step).wait(step / DEPTH); });
  for (int step = probe.iterations; step < probe.iterations + DEPTH - 1; step++) full(step).wait(step / DEPTH);
  cluster_sync();
}

enum class Until { NEXT, READ, WRITTEN };

template <Until UNTIL>
__global__ void stores(Probe probe, const __grid_constant__ CUtensorMap map, Box box) {
  probe.time([&](int step) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1,%2}], [%3]; cp.async.bulk.commit_group;"
                 ::"l"(&map), "r"(box.column(blockIdx.x, step) / 2), "r"(0), "r"(shared_base()) : "memory");
    if constexpr (UNTIL == Until::NEXT) asm volatile("cp.async.bulk.wait_group.read 4;");
    if constexpr (UNTIL == Until::READ) asm volatile("cp.async.bulk.wait_group.read 0;");
    if constexpr (UNTIL == Until::WRITTEN) asm volatile("cp.async.bulk.wait_group 0;");
  });
  asm volatile("cp.async.bulk.wait_group 0;");
}

Grid on_sms(int count, unsigned cluster = 1) { return {count, 1, whole_sm(), cluster}; }

void measure_box(Box box) {
  std::string name = format(".rows_%d.bytes_%d", box.rows, box.row_bytes);
  CUtensorMap map = tensor_map(box);
  report("tma.load" + name + ".latency_cycles", cycles_per_iteration(loads<1>, on_sms(1), map, box, 0));
  report("tma.load" + name + ".one_sm.cycles", cycles_per_iteration(loads<STAGES>, on_sms(1), map, box, 0));
  report("tma.load" + name + ".all_sms.cycles", cycles_per_iteration(loads<STAGES>, on_sms(sm_count()), map, box, 0));
  report("tma.store" + name + ".read_cycles", cycles_per_iteration(stores<Until::READ>, on_sms(1), map, box));
  report("tma.store" + name + ".written_cycles", cycles_per_iteration(stores<Until::WRITTEN>, on_sms(1), map, box));
  report("tma.store" + name + ".one_sm.cycles", cycles_per_iteration(stores<Until::NEXT>, on_sms(1), map, box));
}

// Boxes of 128 rows, of which only some are inside the tensor.
void measure_edges() {
  for (int row_bytes : {64, LINE})
    for (int inside : {64, 16, 0})
      for (int sms : {1, 16, sm_count()}) {
        Box box{MATRIX_ROWS, row_bytes};
        CUtensorMap map = tensor_map(box, std::max(inside, 1));
        report(format("tma.edge.bytes_%d.inside_%d.sms_%d.cycles", row_bytes, inside, sms),
               cycles_per_iteration(loads<STAGES>, on_sms(sms), map, box, inside ? 0 : MATRIX_ROWS));
      }
}

void measure_multicast() {
  Box half{MATRIX_ROWS / 2, LINE};
  CUtensorMap map = tensor_map(half);
  report("tma.multicast.latency_cycles", cycles_per_iteration(loads<1, 2>, on_sms(2, 2), map, half, 0));
  report("tma.multicast.one_cluster.cycles", cycles_per_iteration(loads<STAGES, 2>, on_sms(2, 2), map, half, 0));
  report("tma.multicast.all_sms.cycles", cycles_per_iteration(loads<STAGES, 2>, on_sms(sm_count(), 2), map, half, 0));
}

int main() {
  for (Box box : {Box{1, LINE}, {16, LINE}, {64, LINE}, {128, LINE}, {128, 64}, {128, 32}}) measure_box(box);
  Box row{1, LINE};
  std::vector<double> cold;
  for (int i = 0; i < 9; i++) flush_l2(), cold.push_back(time_first_block(loads<1>, on_sms(1), 1, tensor_map(row), row, 0).cycles);
  report("tma.load.first_of_kernel.cycles", median(cold));
  measure_edges();
  measure_multicast();
}
