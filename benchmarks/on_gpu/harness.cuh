// Runs `Gemm` on host arrays. Included after the type, with HOPPER or PARALLEL defined where it applies.
#include <cutlass/util/packed_stride.hpp>

struct Call {
  int m, n, k, batch, slices, launches;
  double alpha, beta;
  void *a, *b, *c, *d;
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
static Gemm::Arguments arguments(const Call& x) {
  auto stride = [&](auto kind, int rows, int columns) {
    return cutlass::make_cute_packed_stride(kind, cute::make_shape(rows, columns, x.batch));
  };
  cutlass::KernelHardwareInfo gpu;
  gpu.sm_count = cutlass::KernelHardwareInfo::query_device_multiprocessor_count(0);
  auto output = stride(Kernel::StrideC{}, x.m, x.n);
  return {cutlass::gemm::GemmUniversalMode::kGemm,
          {x.m, x.n, x.k, x.batch},
          {(Gemm::ElementA*)x.a, stride(Kernel::StrideA{}, x.m, x.k),
           (Gemm::ElementB*)x.b, stride(Kernel::StrideB{}, x.n, x.k)},
          {{float(x.alpha), float(x.beta)}, (Output*)x.c, output, (Output*)x.d, output},
          gpu};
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
  Call x = *host;
  x.a = a.data, x.b = b.data, x.c = c.data, x.d = d.data;
  for (int count = 0; count < x.launches; ++count)
    if (auto status = launch(x); status != cutlass::Status::kSuccess) return -int(status);
  return cudaMemcpy(host->d, d.data, output_bytes, cudaMemcpyDeviceToHost);
}
