// What the runtime returns for calls that are wrong, or nearly so.
#include "check.h"

__device__ int table[4] = {1, 2, 3, 4};
__global__ void nothing() {}
__global__ void __launch_bounds__(64) bounded() {}
__global__ void __cluster_dims__(2, 1, 1) paired() {}
__global__ void with_shared(int* out) {
  __shared__ int words[1024];
  words[threadIdx.x] = 1;
  __syncthreads();
  *out = words[*out];
}
void not_a_kernel() {}

void devices() {
  int value;
  size_t size;
  cudaDeviceProp properties;
  TRY(cudaSetDevice(1));
  TRY(cudaSetDevice(-1));
  TRY(cudaGetDeviceCount(nullptr));
  TRY(cudaGetDeviceProperties(&properties, 1));
  TRY(cudaDeviceGetAttribute(&value, cudaDeviceAttr(0), 0));
  TRY(cudaDeviceGetAttribute(&value, cudaDeviceAttr(999), 0));
  TRY(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 3));
  TRY(cudaDeviceCanAccessPeer(&value, 0, 0));
  TRY(cudaDeviceCanAccessPeer(&value, 0, 1));
  TRY(cudaDeviceEnablePeerAccess(0, 0));
  TRY(cudaDeviceGetLimit(&size, cudaLimit(99)));
  TRY(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  TRY(cudaSetDeviceFlags(0x1000));
  cudaSetDevice(7);
  TRY(cudaDeviceSynchronize());
}

void memory() {
  char *d, *pinned, *p = (char*)1;
  static char host[8192];
  size_t pitch;
  unsigned flags;
  CHECK(cudaMalloc(&d, 1000));
  CHECK(cudaMallocHost(&pinned, 1000));
  TRY(cudaMalloc(&p, 0));
  printf("an empty allocation is at %p\n", p);
  TRY(cudaMalloc(&p, size_t(1) << 40));
  TRY(cudaMalloc((void**)nullptr, 8));
  TRY(cudaMallocHost(&p, 0));
  TRY(cudaHostAlloc(&p, 8, 64));
  TRY(cudaFree(nullptr));
  TRY(cudaFree(host));
  TRY(cudaFree(d + 8));
  TRY(cudaFree(pinned));
  TRY(cudaFreeHost(d));
  TRY(cudaFreeHost(host));
  TRY(cudaFreeHost(nullptr));
  for (size_t width : {1, 512, 513}) cudaMallocPitch(&p, &pitch, width, 3), printf("pitch %zu\n", pitch);
  TRY(cudaFree(p));
  TRY(cudaFree(p));
  TRY(cudaMemset(d, 0, 1000));
  TRY(cudaMemset(d, 0, 1001));
  TRY(cudaMemset(host, 0, 8));
  TRY(cudaMemset(pinned, 0, 8));
  TRY(cudaMemset(nullptr, 0, 0));
  TRY(cudaMemset2D(d, 8, 0, 16, 2));
  TRY(cudaMemcpy(d, host, 1001, cudaMemcpyHostToDevice));
  TRY(cudaMemcpy(host, d + 1, 1000, cudaMemcpyDeviceToHost));
  TRY(cudaMemcpy(d, pinned + 500, 600, cudaMemcpyHostToDevice));
  TRY(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
  TRY(cudaMemcpy(nullptr, host, 8, cudaMemcpyHostToDevice));
  TRY(cudaMemcpy(d, nullptr, 8, cudaMemcpyHostToDevice));
  TRY(cudaMemcpy(d, host, 8, cudaMemcpyKind(9)));
  const char* names[] = {"pageable", "pinned", "device"};
  char* places[] = {host, pinned, d};
  for (int to = 0; to < 3; to++)
    for (int from = 0; from < 3; from++) {
      printf("%s from %s, by kind:", names[to], names[from]);
      for (int kind = 0; kind < 5; kind++) printf(" %d", cudaMemcpy(places[to], places[from] + 8, 8, cudaMemcpyKind(kind)));
      puts("");
    }
  cudaGetLastError();
  TRY(cudaMemcpy2D(d, 8, host, 16, 16, 2, cudaMemcpyHostToDevice));
  TRY(cudaMemcpy2D(d, 512, host, 16, 16, 3, cudaMemcpyHostToDevice));
  TRY(cudaMemcpyToSymbol(table, host, 17));
  TRY(cudaMemcpyToSymbol(table, host, 8, 12));
  TRY(cudaMemcpyToSymbol(host, host, 4));
  TRY(cudaMemcpyToSymbol(table, host, 4, 0, cudaMemcpyDeviceToHost));
  TRY(cudaMemcpyFromSymbol(host, table, 4, 0, cudaMemcpyHostToDevice));
  TRY(cudaGetSymbolAddress((void**)&p, host));
  TRY(cudaHostGetDevicePointer(&p, host, 0));
  TRY(cudaHostGetDevicePointer(&p, d, 0));
  TRY(cudaHostGetFlags(&flags, pinned));
  printf("flags %u\n", flags);
  TRY(cudaHostUnregister(host));
  TRY(cudaHostRegister(host, 0, 0));
  TRY(cudaHostRegister(host, 4096, 0));
  TRY(cudaHostRegister(host + 100, 8000, 0));
  TRY(cudaHostRegister(pinned, 100, 0));
  TRY(cudaFreeHost(host));
  cudaGetSymbolAddress((void**)&p, table);
  for (char* pointer : {host + 5, host + 8000, pinned + 5, d + 5, p, (char*)nullptr}) {
    cudaPointerAttributes a;
    int error = cudaPointerGetAttributes(&a, pointer);
    printf("%d: type %d, device %d, %d %d\n", error, a.type, a.device, a.devicePointer == pointer, a.hostPointer == pointer);
  }
  TRY(cudaHostUnregister(host + 8));
  TRY(cudaHostUnregister(host));
  TRY(cudaFreeAsync(d, 0));
  TRY(cudaFreeAsync(nullptr, 0));
}

cudaError_t in_clusters(void (*kernel)(), unsigned blocks, unsigned size) {
  cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {size, 1, 1};
  cudaLaunchConfig_t config = {blocks, 32, 0, 0, &cluster, 1};
  return cudaLaunchKernelEx(&config, kernel);
}

void launches() {
  int *d = on_device(std::vector<int>(1)), blocks;
  cudaFuncAttributes attributes;
  LAUNCH(nothing<<<0, 1>>>());
  LAUNCH(nothing<<<1, 0>>>());
  LAUNCH(nothing<<<1, 1025>>>());
  LAUNCH(nothing<<<1, dim3(32, 33)>>>());
  LAUNCH(nothing<<<1, dim3(1, 1, 65)>>>());
  LAUNCH(nothing<<<dim3(1, 65536), 1>>>());
  LAUNCH(nothing<<<1, 1, 49152>>>());
  LAUNCH(nothing<<<1, 1, 49153>>>());
  LAUNCH(bounded<<<1, 65>>>());
  LAUNCH(paired<<<3, 1>>>());
  LAUNCH(paired<<<4, 1>>>());
  LAUNCH(with_shared<<<1, 1, 45057>>>(d));
  TRY(cudaFuncSetAttribute(with_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 228353));
  TRY(cudaFuncSetAttribute(with_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 228352));
  LAUNCH(with_shared<<<1, 1, 228352>>>(d));
  TRY(cudaFuncSetAttribute(with_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 100));
  LAUNCH(with_shared<<<1, 1, 101>>>(d));
  TRY(cudaFuncSetAttribute(nothing, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
  TRY(cudaFuncSetAttribute(nothing, cudaFuncAttribute(0), 1));
  TRY(cudaFuncGetAttributes(&attributes, not_a_kernel));
  TRY(cudaLaunchKernel(not_a_kernel, 1, 1, nullptr));
  TRY(cudaLaunchKernel((void*)nullptr, 1, 1, nullptr));
  TRY(cudaLaunchKernel(with_shared, 1, 1, nullptr));
  TRY(cudaLaunchCooperativeKernel(nothing, 265, 1024, nullptr));
  TRY(in_clusters(nothing, 4, 4));
  TRY(in_clusters(nothing, 6, 4));
  TRY(in_clusters(nothing, 6, 3));
  TRY(in_clusters(nothing, 16, 16));
  TRY(in_clusters(nothing, 4, 0));
  TRY(in_clusters(paired, 4, 4));
  TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, nothing, 0, 0));
}

void streams() {
  cudaStream_t stream;
  cudaEvent_t first, second, untimed;
  float milliseconds;
  int priority;
  TRY(cudaStreamCreateWithFlags(&stream, 8));
  TRY(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -100));
  cudaStreamGetPriority(stream, &priority);
  printf("priority %d\n", priority);
  TRY(cudaStreamDestroy(0));
  TRY(cudaEventCreateWithFlags(&first, 64));
  TRY(cudaEventCreateWithFlags(&first, cudaEventInterprocess));
  cudaEventCreate(&first), cudaEventCreate(&second), cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
  TRY(cudaEventQuery(first));
  TRY(cudaEventSynchronize(first));
  TRY(cudaStreamWaitEvent(stream, first));
  TRY(cudaEventElapsedTime(&milliseconds, first, second));
  cudaEventRecord(first), cudaEventRecord(untimed), cudaDeviceSynchronize();
  TRY(cudaEventElapsedTime(&milliseconds, first, untimed));
  TRY(cudaEventRecord(nullptr));
  TRY(cudaEventDestroy(nullptr));
}

template <class Body> void capturing(Body body, cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
  cudaStream_t stream, other;
  cudaEvent_t event;
  cudaGraph_t graph;
  cudaStreamCreate(&stream), cudaStreamCreate(&other), cudaEventCreate(&event);
  CHECK(cudaStreamBeginCapture(stream, mode));
  body(stream, other, event);
  cudaStreamCaptureStatus status;
  cudaStreamIsCapturing(stream, &status);
  cudaError_t error = cudaStreamEndCapture(stream, &graph);
  printf("  status %d, ends with %s and %s graph\n", status, cudaGetErrorName(error), graph ? "a" : "no");
  cudaGetLastError();
}
#define CAPTURING(...) capturing([&](cudaStream_t s, cudaStream_t other, cudaEvent_t e) { __VA_ARGS__; })

void captures() {
  int *d = on_device(std::vector<int>(4)), *p, host[4];
  cudaGraph_t graph;
  cudaStreamCaptureStatus status;
  TRY(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
  TRY(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  CAPTURING(TRY(cudaStreamSynchronize(s)); LAUNCH(nothing<<<1, 1, 0, s>>>()));
  CAPTURING(TRY(cudaStreamQuery(s)));
  CAPTURING(TRY(cudaStreamSynchronize(other)));
  CAPTURING(TRY(cudaDeviceSynchronize()));
  CAPTURING(TRY(cudaMalloc(&p, 4)));
  capturing([&](cudaStream_t, cudaStream_t, cudaEvent_t) { TRY(cudaMalloc(&p, 4)); }, cudaStreamCaptureModeRelaxed);
  CAPTURING(TRY(cudaFree(p)));
  CAPTURING(TRY(cudaMallocHost(&p, 4)));
  CAPTURING(LAUNCH(nothing<<<1, 1>>>()));
  CAPTURING(LAUNCH(nothing<<<0, 1, 0, s>>>()));
  CAPTURING(TRY(cudaStreamIsCapturing(0, &status)));
  CAPTURING(TRY(cudaMemcpy(host, d, 4, cudaMemcpyDeviceToHost)));
  CAPTURING(TRY(cudaMemcpyAsync(host, d, 4, cudaMemcpyDeviceToHost, s)));
  CAPTURING(TRY(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal)));
  CAPTURING(cudaEventRecord(e, s); TRY(cudaEventQuery(e)));
  CAPTURING(cudaEventRecord(e, s); TRY(cudaEventSynchronize(e)));
  CAPTURING(cudaEventRecord(e, other); TRY(cudaStreamWaitEvent(s, e)));
  CAPTURING(cudaEventRecord(e, s); cudaStreamWaitEvent(other, e); LAUNCH(nothing<<<1, 1, 0, other>>>()));
  CAPTURING(cudaEventRecord(e, s); TRY(cudaStreamWaitEvent(other, e)));
  CAPTURING(cudaEventRecord(e, s); cudaStreamWaitEvent(other, e); TRY(cudaStreamEndCapture(other, &graph)));
  CAPTURING(TRY(cudaStreamAddCallback(s, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 0)));
}

void graphs() {
  cudaGraph_t graph, other;
  cudaGraphNode_t a, b, c;
  cudaGraphExec_t runnable;
  cudaKernelNodeParams kernel = {(void*)nothing, 1, 2000};
  cudaGraphCreate(&graph, 0), cudaGraphCreate(&other, 0);
  cudaGraphAddEmptyNode(&a, graph, nullptr, 0), cudaGraphAddEmptyNode(&b, graph, &a, 1);
  TRY(cudaGraphCreate(&other, 1));
  TRY(cudaGraphAddEmptyNode(&c, other, &a, 1));
  TRY(cudaGraphAddKernelNode(&c, graph, nullptr, 0, &kernel));
  TRY(cudaGraphKernelNodeGetParams(a, &kernel));
  TRY(cudaGraphAddDependencies(graph, &a, &b, nullptr, 1));
  TRY(cudaGraphAddDependencies(graph, &a, &a, nullptr, 1));
  TRY(cudaGraphRemoveDependencies(graph, &b, &a, nullptr, 1));
  TRY(cudaGraphAddDependencies(graph, &b, &a, nullptr, 1));
  TRY(cudaGraphInstantiate(&runnable, graph));
  TRY(cudaGraphLaunch(nullptr, 0));
  TRY(cudaGraphDestroy(nullptr));
}

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  devices(), memory(), launches(), streams(), graphs(), captures();
}
