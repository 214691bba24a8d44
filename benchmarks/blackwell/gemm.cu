// One of CUTLASS's own Blackwell GEMMs, chosen by the macros in cutlass_gemms.py, or as warpsim PRINTED it.
// Usage: gemm M N K FOLDER. It reads the bytes of a, b, c and any bias or scales from files there, and writes d.
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "cute/tensor.hpp"
#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/gemm/device/gemm_universal_adapter.h"
#include "cutlass/gemm/kernel/gemm_universal.hpp"
#include "cutlass/transform/device/transform_universal_adapter.hpp"
#include "cutlass/transform/kernel/sparse_gemm_compressor.hpp"
#include "cutlass/util/packed_stride.hpp"

#ifdef PRINTED
#include PRINTED
#endif

using namespace cutlass;
using Problem = cute::Shape<int, int, int, int>;

#ifndef PRINTED
#define ALPHA 1
#define BETA 0
using namespace cute;
using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;
using TileShape = Shape<Int<TILE_M>, Int<TILE_N>, Int<TILE_K>>;
using Cluster = Shape<Int<CLUSTER_M>, Int<CLUSTER_N>, _1>;

using Epilogue = epilogue::collective::CollectiveBuilder<
    arch::ARCH_TAG, arch::OP_CLASS, TileShape, Cluster, epilogue::collective::EpilogueTileAuto, float, float, void, Row, 4, float,
    LAYOUT_D, 4, epilogue::EPILOGUE>::CollectiveOp;
using Stages = cutlass::gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    arch::ARCH_TAG, arch::OP_CLASS, ELEMENT_A, LAYOUT_A, ALIGNMENT_A, ELEMENT_B, LAYOUT_B, ALIGNMENT_B, float, TileShape, Cluster,
    Stages, cutlass::gemm::SCHEDULE>::CollectiveOp;
using Gemm = cutlass::gemm::device::GemmUniversalAdapter<cutlass::gemm::kernel::GemmUniversal<Problem, Mainloop, Epilogue>>;
#endif
using GemmKernel = Gemm::GemmKernel;

template <class T>
T* allocate(size_t bytes) {
    void* memory;
    cudaMalloc(&memory, bytes + 1);
    return static_cast<T*>(memory);
}

template <class T>
T* upload(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
    void* memory = allocate<void>(bytes.size());
    cudaMemcpy(memory, bytes.data(), bytes.size(), cudaMemcpyHostToDevice);
    return static_cast<T*>(memory);
}

template <class Operation>
void run(const typename Operation::Arguments& arguments) {
    Operation operation;
    void* workspace = allocate<void>(Operation::get_workspace_size(arguments));
    if (operation.can_implement(arguments) != Status::kSuccess) exit(2);
    if (operation.initialize(arguments, workspace) != Status::kSuccess) exit(3);
    if (operation.run() != Status::kSuccess || cudaDeviceSynchronize() != cudaSuccess) exit(4);
}

#if IS_SPARSE
// With CUTLASS's own compressor, which also lays the metadata out.
void compress(Problem problem, Mainloop::Arguments& operands) {
    using Config = Mainloop::SparseConfig;
    using A = Mainloop::ElementA;
    auto [m, n, k, batches] = problem;
    auto stride = make_cute_packed_stride(cutlass::gemm::TagToStrideA_t<LAYOUT_A>{}, {m, k, 1});
    auto kept = allocate<A>(4 * m * k);
    auto metadata = allocate<Mainloop::ElementE>(4 * m * k);
    using Compressor = cutlass::transform::kernel::StructuredSparseCompressor<Problem, A, LAYOUT_A, Config, arch::ARCH_TAG>;
    run<cutlass::transform::device::TransformUniversalAdapter<Compressor>>(
        {problem, {operands.ptr_A, stride, kept, metadata}, {KernelHardwareInfo{0, 4}}});
    operands.ptr_A = kept;
    operands.layout_a = Config::fill_layoutA(problem);
    operands.ptr_E = metadata;
    operands.layout_e = Config::fill_layoutE(problem);
}
#endif

int main(int, char** argv) {
    int m = atoi(argv[1]), n = atoi(argv[2]), k = atoi(argv[3]);
    std::string folder = argv[4];
    Problem problem{m, n, k, 1};
    Mainloop::Arguments operands{};
    operands.ptr_A = upload<std::remove_pointer_t<decltype(operands.ptr_A)>>(folder + "/a");
    operands.ptr_B = upload<std::remove_pointer_t<decltype(operands.ptr_B)>>(folder + "/b");
    operands.dB = make_cute_packed_stride(GemmKernel::StrideB{}, {n, k, 1});
#if IS_SPARSE
    compress(problem, operands);
#else
    operands.dA = make_cute_packed_stride(GemmKernel::StrideA{}, {m, k, 1});
#endif
#if IS_SCALED
    operands.ptr_SFA = upload<Mainloop::ElementSF>(folder + "/scale_a");
    operands.ptr_SFB = upload<Mainloop::ElementSF>(folder + "/scale_b");
    operands.layout_SFA = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFA(problem);
    operands.layout_SFB = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFB(problem);
#endif
    std::vector<char> d(sizeof(Gemm::ElementD) * m * n);
    auto result = allocate<Gemm::ElementD>(d.size());
    Epilogue::ElementC* source = upload<Gemm::ElementD>(folder + "/c");
    auto stride = make_cute_packed_stride(GemmKernel::StrideD{}, {m, n, 1});
    auto source_stride = make_cute_packed_stride(GemmKernel::StrideC{}, {m, n, 1});
    Epilogue::Arguments epilogue{{}, source, source_stride, result, stride};
#if IS_ROWWISE
    auto scale_a = upload<float>(folder + "/scale_a"), scale_b = upload<float>(folder + "/scale_b");
    auto bias = upload<float>(folder + "/bias");
    epilogue.thread = {{{{BETA}}, {}, {{{{ALPHA}}, {scale_a}, {}}, {{scale_b}, {}, {}}, {bias}, {}}, {}}, {}};
#else
    epilogue.thread.alpha = ALPHA;
    epilogue.thread.beta = BETA;
#if HAS_BIAS
    epilogue.thread.bias_ptr = upload<float>(folder + "/bias");
#endif
#endif
    run<Gemm>({cutlass::gemm::GemmUniversalMode::kGemm, problem, operands, epilogue});
    cudaMemcpy(d.data(), result, d.size(), cudaMemcpyDeviceToHost);
    std::ofstream(folder + "/d", std::ios::binary).write(d.data(), d.size());
}
