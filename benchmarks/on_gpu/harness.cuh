// Runs `Gemm` on host arrays. Included after the type, with the macros that build.py defines for it.
#include <cutlass/util/packed_stride.hpp>
#include <list>
#include <vector>
#ifdef SPARSE
#include <cutlass/transform/device/transform_universal_adapter.hpp>
#include <cutlass/transform/kernel/sparse_gemm_compressor.hpp>
#endif

struct Call {
  int m, n, k, batch, slices, launches, group_size, groups, raster;
  double alpha, beta;
  void *a, *b, *c, *d;
  void *bias, *scale_a, *scale_b, *zero_b;
  int* rows;  // of each group, on the host
  size_t a_bytes, b_bytes, bias_bytes, scale_a_bytes, scale_b_bytes, zero_b_bytes;
};

struct DeviceArray {
  void* data = nullptr;
  explicit DeviceArray(size_t bytes, const void* source = nullptr) {
    cudaMalloc(&data, bytes + 1);
    source ? cudaMemcpy(data, source, bytes, cudaMemcpyHostToDevice) : cudaMemset(data, 0, bytes);
  }
  ~DeviceArray() { cudaFree(data); }
};

// An array on the device that lasts until the end of `gemm`.
static std::list<DeviceArray> temporaries;
static void* temporary(size_t bytes, const void* source = nullptr) { return temporaries.emplace_back(bytes, source).data; }

#ifdef HOPPER
using Source = Gemm::ElementC;  // which may be void
using Stored = Gemm::ElementD;
#else
using Stored = Gemm::ElementC;
#endif

#ifdef PARALLEL
using Output = ReductionKernel::ElementOutput;
#else
using Output = Stored;
#endif

#ifdef HOPPER
template <class Stride>
static Stride packed(int rows, int columns, int batch) {
  return cutlass::make_cute_packed_stride(Stride{}, cute::make_shape(rows, columns, batch));
}

static cutlass::KernelHardwareInfo hardware() {
  return {0, cutlass::KernelHardwareInfo::query_device_multiprocessor_count(0)};
}

// The problem as the kernel sees it.
static Call oriented(Call x) {
#ifdef SWAPPED
  std::swap(x.m, x.n), std::swap(x.a, x.b);
#endif
  return x;
}

#if defined(GROUPED)
template <class T>
static T* on_device(const std::vector<T>& items) {
  return (T*)temporary(items.size() * sizeof(T), items.data());
}

static Gemm::Arguments arguments(const Call& all) {
  static std::vector<cute::Shape<int, int, int>> shapes;
  std::vector<const Gemm::ElementA*> a;
  std::vector<const Gemm::ElementB*> b;
  std::vector<const Source*> c;
  std::vector<Output*> d;
  std::vector<Kernel::InternalStrideA> a_strides;
  std::vector<Kernel::InternalStrideB> b_strides;
  std::vector<Kernel::InternalStrideC> c_strides;
  shapes.clear();
  for (size_t group = 0, row = 0; group < all.groups; row += all.rows[group++]) {
    Call x = all;
    x.m = all.rows[group], x.a = (Gemm::ElementA*)all.a + row * x.k, x.b = (Gemm::ElementB*)all.b + group * x.n * x.k;
    c.push_back((Output*)x.c + row * x.n), d.push_back((Output*)x.d + row * x.n);
    x = oriented(x);
    shapes.push_back({x.m, x.n, x.k}), a.push_back((Gemm::ElementA*)x.a), b.push_back((Gemm::ElementB*)x.b);
    a_strides.push_back(packed<Kernel::InternalStrideA>(x.m, x.k, 1));
    b_strides.push_back(packed<Kernel::InternalStrideB>(x.n, x.k, 1));
    c_strides.push_back(packed<Kernel::InternalStrideC>(x.m, x.n, 1));
  }
  return {cutlass::gemm::GemmUniversalMode::kGrouped,
          {all.groups, on_device(shapes), shapes.data()},
          {on_device(a), on_device(a_strides), on_device(b), on_device(b_strides)},
          {{float(all.alpha), float(all.beta)}, on_device(c), on_device(c_strides), on_device(d), on_device(c_strides)},
          hardware()};
}
#elif defined(NARROW)
static Reordered reordered_layout(int n, int k) { return cute::tile_to_shape(Fragment{}, cute::make_shape(n, k, 1)); }

// From one weight to a byte, by columns.
static std::vector<uint8_t> reordered(const Call& x) {
  std::vector<uint8_t> bytes(size_t(x.n) * x.k);
  auto layout = reordered_layout(x.n, x.k);
  constexpr int bits = cutlass::sizeof_bits_v<Gemm::ElementA>;
  for (int n = 0; n < x.n; ++n)
    for (int k = 0; k < x.k; ++k) {
      size_t bit = size_t(layout(n, k, 0)) * bits;
      bytes[bit / 8] |= (((uint8_t*)x.b)[size_t(n) * x.k + k] & (1 << bits) - 1) << bit % 8;
    }
  return bytes;
}

static Mainloop::Arguments operands(const Call& x) {
  auto scales = packed<Mainloop::NonVoidStrideScale>(x.m, x.group_size ? cute::ceil_div(x.k, x.group_size) : 1, 1);
  return {(Gemm::ElementA*)x.a, reordered_layout(x.m, x.k),
          (Gemm::ElementB*)x.b, packed<Kernel::StrideB>(x.n, x.k, 1),
          (Mainloop::ElementScale*)x.scale_b, scales, x.group_size, (Mainloop::ElementZero*)x.zero_b};
}
#elif defined(SPARSE)
// A goes through CUTLASS's own compressor.
static Mainloop::Arguments operands(const Call& x) {
  using namespace cutlass::transform;
  using Shape = Kernel::ProblemShape;
  using Stride = cutlass::gemm::TagToStrideA_t<SPARSE>;
  using Compress = kernel::StructuredSparseCompressor<Shape, Gemm::ElementA, SPARSE, Mainloop::SparseConfig,
                                                      cutlass::arch::Sm90>;
  Shape shape{x.m, x.n, x.k, x.batch};
  Stride stride = packed<Stride>(x.m, x.k, x.batch);
  kernel::StructuredSparseCompressorUtility<Shape, Gemm::ElementA, SPARSE, Mainloop::SparseConfig> sizes(shape, stride);
  void *kept = temporary(sizes.get_compressed_tensor_A_bytes()), *metadata = temporary(sizes.get_tensor_E_bytes());
  device::TransformUniversalAdapter<Compress> compress;
  compress.initialize({shape, {x.a, stride, kept, metadata}, {hardware()}}, nullptr);
  compress.run();
  return {(Gemm::ElementA*)kept,         sizes.fill_layoutA_from_compressor(),
          (Gemm::ElementB*)x.b,          packed<Kernel::StrideB>(x.n, x.k, x.batch),
          (Mainloop::ElementE*)metadata, sizes.fill_layoutE_from_compressor()};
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

#ifndef GROUPED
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
  using Number = decltype(Scalars::alpha);
  Scalars given{Number(x.alpha), Number(x.beta)};
#ifdef BIAS
  given.bias_ptr = (Fusion::ElementBias*)x.bias;
#endif
#ifdef TENSOR_SCALES
  given.scale_a_ptr = (float*)x.scale_a, given.scale_b_ptr = (float*)x.scale_b;
#endif
  return given;
}
#endif

static Gemm::Arguments arguments(const Call& given) {
  Call x = oriented(given);
  auto output = packed<Kernel::StrideC>(x.m, x.n, x.batch);
  Gemm::Arguments args{cutlass::gemm::GemmUniversalMode::kGemm,
                       {x.m, x.n, x.k, x.batch},
                       operands(x),
                       {scalars(x), (Source*)x.c, output, (Stored*)x.d, output},
                       hardware()};
  args.scheduler.max_swizzle_size = x.raster;
#if defined(STREAM_K)
  args.scheduler.splits = x.slices;
#elif defined(PARALLEL)  // as a batch, for a k that is contiguous and that the slices divide
  int depth = x.k / x.slices;
  args.problem_shape = {x.m, x.n, depth, x.slices};
  cute::get<2>(args.mainloop.dA) = cute::get<2>(args.mainloop.dB) = depth;
  cute::get<2>(args.epilogue.dD) = int64_t(x.m) * x.n;
#endif
  return args;
}
#endif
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
  DeviceArray workspace(x.slices * size * sizeof(Stored));
  Call partial = x;
  partial.alpha = 1, partial.beta = 0, partial.d = workspace.data;
#ifdef HOPPER
  auto args = arguments(partial);
  int slices = x.slices;
#else
  auto args = arguments(partial, cutlass::gemm::GemmUniversalMode::kGemmSplitKParallel);
  int slices = Gemm::get_grid_shape(args).z;
#endif
  if (auto status = Gemm()(args, workspace.data); status != cutlass::Status::kSuccess) return status;
  cutlass::layout::RowMajor rows(x.n);
  return Reduction()(Reduction::Arguments({x.m, x.n}, slices, size, {(Stored*)workspace.data, rows},
                                          {(Output*)x.d, rows}, {(Output*)x.c, rows},
                                          {Gemm::ElementAccumulator(x.alpha), Gemm::ElementAccumulator(x.beta)}));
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
  Call x = *host;
  size_t output_bytes = sizeof(Output) * x.batch * x.m * x.n;
#ifdef NARROW
  auto weights = reordered(x);
  x.b = weights.data();
#endif
  auto upload = [](void*& array, size_t bytes) { array = array ? temporary(bytes, array) : nullptr; };
  upload(x.a, x.a_bytes), upload(x.b, x.b_bytes), upload(x.c, output_bytes), upload(x.bias, x.bias_bytes);
  upload(x.scale_a, x.scale_a_bytes), upload(x.scale_b, x.scale_b_bytes), upload(x.zero_b, x.zero_b_bytes);
  x.d = temporary(output_bytes);
  for (int count = 0; count < x.launches; ++count)
    if (auto status = launch(x); status != cutlass::Status::kSuccess) return -int(status);
  int error = cudaMemcpy(host->d, x.d, output_bytes, cudaMemcpyDeviceToHost);
  temporaries.clear();
  return error;
}
