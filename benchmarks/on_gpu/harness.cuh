// Runs `Gemm` on host arrays. Included after the type, with the macros that build.py defines for it.
#include <cutlass/util/packed_stride.hpp>
#ifdef SPARSE
#include <cutlass/transform/device/transform_universal_adapter.hpp>
#include <cutlass/transform/kernel/sparse_gemm_compressor.hpp>
#include <memory>
#endif

struct Call {
  int m, n, k, batch, slices, launches;
  double alpha, beta;
  void *a, *b, *c, *d;
  void *bias, *scale_a, *scale_b;
  size_t bias_bytes, scale_a_bytes, scale_b_bytes;
};

struct DeviceArray {
  void* data = nullptr;
  explicit DeviceArray(size_t bytes, const void* source = nullptr) {
    cudaMalloc(&data, bytes + 1);
    source ? cudaMemcpy(data, source, bytes, cudaMemcpyHostToDevice) : cudaMemset(data, 0, bytes);
  }
  ~DeviceArray() { cudaFree(data); }
};

#ifdef PARALLEL
using Output = ReductionKernel::ElementOutput;
#else
using Output = Gemm::ElementC;
#endif

#ifdef HOPPER
template <class Stride>
static Stride packed(int rows, int columns, int batch) {
  return cutlass::make_cute_packed_stride(Stride{}, cute::make_shape(rows, columns, batch));
}

static cutlass::KernelHardwareInfo hardware() {
  return {0, cutlass::KernelHardwareInfo::query_device_multiprocessor_count(0)};
}

#ifdef SPARSE
// A goes through CUTLASS's own compressor. The arrays last until the next call.
static Mainloop::Arguments operands(const Call& x) {
  using namespace cutlass::transform;
  using Shape = Kernel::ProblemShape;
  using Stride = cutlass::gemm::TagToStrideA_t<SPARSE>;
  using Compress = kernel::StructuredSparseCompressor<Shape, Gemm::ElementA, SPARSE, Mainloop::SparseConfig,
                                                      cutlass::arch::Sm90>;
  Shape shape{x.m, x.n, x.k, x.batch};
  Stride stride = packed<Stride>(x.m, x.k, x.batch);
  kernel::StructuredSparseCompressorUtility<Shape, Gemm::ElementA, SPARSE, Mainloop::SparseConfig> sizes(shape, stride);
  static std::unique_ptr<DeviceArray> kept, metadata;
  kept = std::make_unique<DeviceArray>(sizes.get_compressed_tensor_A_bytes());
  metadata = std::make_unique<DeviceArray>(sizes.get_tensor_E_bytes());
  device::TransformUniversalAdapter<Compress> compress;
  compress.initialize({shape, {x.a, stride, kept->data, metadata->data}, {hardware()}}, nullptr);
  compress.run();
  return {(Gemm::ElementA*)kept->data,         sizes.fill_layoutA_from_compressor(),
          (Gemm::ElementB*)x.b,                packed<Kernel::StrideB>(x.n, x.k, x.batch),
          (Mainloop::ElementE*)metadata->data, sizes.fill_layoutE_from_compressor()};
}
#else
static Mainloop::Arguments operands(const Call& x) {
  return {
      (Gemm::ElementA*)x.a, packed<Kernel::StrideA>(x.m, x.k, x.batch),
      (Gemm::ElementB*)x.b, packed<Kernel::StrideB>(x.n, x.k, x.batch),
#ifdef BLOCK_SCALES
      (float*)x.scale_a,    ScaleConfig::tile_atom_to_shape_SFA(cute::make_shape(x.m, x.n, x.k, x.batch)),
      (float*)x.scale_b,    ScaleConfig::tile_atom_to_shape_SFB(cute::make_shape(x.m, x.n, x.k, x.batch)),
#endif
  };
}
#endif

using Scalars = decltype(Epilogue::Arguments::thread);

#ifdef TREE
template <class Leaf>
static typename Leaf::Arguments leaf(void* array) {
  if constexpr (std::is_same_v<Leaf, Scalar>) return {{0}, {(float*)array}};
  else return {(typename Leaf::ElementInput*)array};
}

static Scalars scalars(const Call& x) {
  Scalar::Arguments alpha{{float(x.alpha)}}, beta{{float(x.beta)}};
  auto a = leaf<ScaleA>(x.scale_a);
  auto b = leaf<ScaleB>(x.scale_b);
#ifdef TENSOR_SCALES
  Term::Arguments term{{{alpha, a, {}}, b, {}}, {}, leaf<Bias>(x.bias), {}};
#else
  Term::Arguments term{{alpha, a, {}}, {b, {}, {}}, leaf<Bias>(x.bias), {}};
#endif
  return {{beta, {}, term, {}}, {}};
}
#else
static Scalars scalars(const Call& x) {
  Scalars given{float(x.alpha), float(x.beta)};
#ifdef BIAS
  given.bias_ptr = (Fusion::ElementBias*)x.bias;
#endif
#ifdef TENSOR_SCALES
  given.scale_a_ptr = (float*)x.scale_a, given.scale_b_ptr = (float*)x.scale_b;
#endif
  return given;
}
#endif

static Gemm::Arguments arguments(const Call& x) {
  auto output = packed<Kernel::StrideC>(x.m, x.n, x.batch);
  return {cutlass::gemm::GemmUniversalMode::kGemm,
          {x.m, x.n, x.k, x.batch},
          operands(x),
          {scalars(x), (Output*)x.c, output, (Output*)x.d, output},
          hardware()};
}
#else
using Scalar = Gemm::ElementAccumulator;

static Gemm::Arguments arguments(const Call& x, cutlass::gemm::GemmUniversalMode mode = {}) {
  int64_t lda = Gemm::LayoutA::packed({x.m, x.k}).stride(0), ldb = Gemm::LayoutB::packed({x.k, x.n}).stride(0);
  int64_t ldc = x.n, size = int64_t(x.m) * x.n;
  if (x.batch > 1) mode = cutlass::gemm::GemmUniversalMode::kBatched;
  return Gemm::Arguments(mode, {x.m, x.n, x.k}, x.batch * x.slices, {Scalar(x.alpha), Scalar(x.beta)}, x.a, x.b, x.c,
                         x.d, int64_t(x.m) * x.k, int64_t(x.k) * x.n, size, size, lda, ldb, ldc, ldc);
}
#endif

#ifdef PARALLEL
static cutlass::Status launch(const Call& x) {
  size_t size = size_t(x.m) * x.n;
  DeviceArray workspace(x.slices * size * sizeof(Gemm::ElementC));
  Call partial = x;
  partial.alpha = 1, partial.beta = 0, partial.d = workspace.data;
  auto args = arguments(partial, cutlass::gemm::GemmUniversalMode::kGemmSplitKParallel);
  if (auto status = Gemm()(args, workspace.data); status != cutlass::Status::kSuccess) return status;
  int slices = Gemm::get_grid_shape(args).z;
  cutlass::layout::RowMajor rows(x.n);
  return Reduction()(Reduction::Arguments({x.m, x.n}, slices, size, {(Gemm::ElementC*)workspace.data, rows},
                                          {(Output*)x.d, rows}, {(Output*)x.c, rows},
                                          {Scalar(x.alpha), Scalar(x.beta)}));
}
#else
static cutlass::Status launch(const Call& x) {
  auto args = arguments(x);
  if (auto status = Gemm::can_implement(args); status != cutlass::Status::kSuccess) return status;
  DeviceArray workspace(Gemm::get_workspace_size(args));
  return Gemm()(args, workspace.data);
}
#endif

// Returns 0, a CUDA error, or a CUTLASS status negated.
extern "C" int gemm(const Call* host) {
  size_t m = host->m, n = host->n, k = host->k, batch = host->batch, output_bytes = batch * m * n * sizeof(Output);
  DeviceArray a(batch * m * k * sizeof(Gemm::ElementA), host->a), b(batch * k * n * sizeof(Gemm::ElementB), host->b);
  DeviceArray c(output_bytes, host->c), d(output_bytes);
  DeviceArray bias(host->bias_bytes, host->bias);
  DeviceArray scale_a(host->scale_a_bytes, host->scale_a), scale_b(host->scale_b_bytes, host->scale_b);
  Call x = *host;
  x.bias = host->bias ? bias.data : nullptr, x.scale_a = scale_a.data, x.scale_b = scale_b.data;
  x.a = a.data, x.b = b.data, x.c = c.data, x.d = d.data;
  for (int count = 0; count < x.launches; ++count)
    if (auto status = launch(x); status != cutlass::Status::kSuccess) return -int(status);
  return cudaMemcpy(host->d, d.data, output_bytes, cudaMemcpyDeviceToHost);
}
