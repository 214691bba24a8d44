// Graphs: capture with a fork, each kind of node, updates, clones, memory nodes and conditions.
#include "check.h"

constexpr int N = 256;
__device__ int bias[N];

__global__ void axpy(int a, const int* x, int* y) { y[threadIdx.x] += a * x[threadIdx.x] + bias[threadIdx.x]; }
__global__ void halve(int* x, cudaGraphConditionalHandle again) { cudaGraphSetConditional(again, (*x /= 2) > 10); }
__global__ void choose(cudaGraphConditionalHandle handle, int value) { cudaGraphSetConditional(handle, value); }
void print_first(void* values) { printf("the host sees %d\n", *(int*)values); }

void outline(cudaGraph_t graph) {
  size_t count, roots, edges;
  CHECK(cudaGraphGetNodes(graph, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  CHECK(cudaGraphGetNodes(graph, nodes.data(), &count));
  CHECK(cudaGraphGetRootNodes(graph, nullptr, &roots));
  CHECK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
  printf("%zu roots, %zu edges, types", roots, edges);
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type;
    CHECK(cudaGraphNodeGetType(node, &type));
    printf(" %d", type);
  }
  puts("");
}

cudaGraph_t capture(cudaStream_t stream, int a, int* x, int* y, int* pinned, bool longer = false) {
  cudaStream_t side;
  cudaEvent_t fork, join;
  cudaGraph_t graph;
  int* scratch;
  CHECK(cudaStreamCreate(&side) || cudaEventCreate(&fork) || cudaEventCreate(&join));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaEventRecord(fork, stream) || cudaStreamWaitEvent(side, fork));
  CHECK(cudaMemsetAsync(y, 0, N * sizeof(int), side));
  CHECK(cudaMemcpyAsync(x, pinned, N * sizeof(int), cudaMemcpyHostToDevice, stream));
  CHECK(cudaEventRecord(join, side) || cudaStreamWaitEvent(stream, join));
  axpy<<<1, N, 0, stream>>>(a, x, y);
  if (longer) {
    CHECK(cudaMallocAsync(&scratch, N * sizeof(int), stream));
    CHECK(cudaMemcpyAsync(scratch, y, N * sizeof(int), cudaMemcpyDeviceToDevice, stream));
    axpy<<<1, N, 0, stream>>>(a, scratch, y);
    CHECK(cudaFreeAsync(scratch, stream));
  }
  CHECK(cudaMemcpyAsync(pinned, y, N * sizeof(int), cudaMemcpyDeviceToHost, stream));
  CHECK(cudaLaunchHostFunc(stream, print_first, pinned));
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

void captured(cudaStream_t stream, int* x, int* y, int* pinned) {
  cudaGraph_t graph = capture(stream, 2, x, y, pinned), longer = capture(stream, 3, x, y, pinned, true);
  cudaGraphExec_t runnable;
  cudaGraphExecUpdateResultInfo info;
  outline(graph), outline(longer);
  CHECK(cudaGraphInstantiate(&runnable, graph) || cudaGraphDestroy(graph));
  CHECK(cudaGraphLaunch(runnable, stream) || cudaGraphLaunch(runnable, stream) || cudaStreamSynchronize(stream));
  TRY(cudaGraphExecUpdate(runnable, capture(stream, -1, x, y, pinned), &info));
  CHECK(cudaGraphLaunch(runnable, stream) || cudaStreamSynchronize(stream));
  TRY(cudaGraphExecUpdate(runnable, longer, &info));
  printf("because of %d\n", info.result);
  CHECK(cudaGraphExecDestroy(runnable) || cudaGraphInstantiate(&runnable, longer));
  CHECK(cudaGraphLaunch(runnable, stream) || cudaGraphLaunch(runnable, stream) || cudaStreamSynchronize(stream));
  show("captured", y, N);
}

void by_hand(cudaStream_t stream, int* x, int* y, int* pinned) {
  cudaGraph_t graph, child, clone;
  cudaGraphNode_t fill, symbol, kernel, nested, record, copy, host, twin;
  cudaGraphExec_t runnable;
  cudaEvent_t event;
  int a = 7;
  void* args[] = {&a, &x, &y};
  cudaMemsetParams stripes = {y, 64, 0x0305, 2, 8, 16};
  cudaKernelNodeParams launch = {(void*)axpy, 1, N, 0, args}, read;
  cudaHostNodeParams call = {print_first, pinned};
  cudaMemcpy3DParms back = {};
  back.srcPtr = make_cudaPitchedPtr(y, 64, 16, 16), back.dstPtr = make_cudaPitchedPtr(pinned, 32, 8, 8);
  back.srcPos = make_cudaPos(4, 2, 0), back.extent = make_cudaExtent(32, 8, 1), back.kind = cudaMemcpyDeviceToHost;
  CHECK(cudaGraphCreate(&graph, 0) || cudaGraphCreate(&child, 0) || cudaEventCreate(&event));
  CHECK(cudaGraphAddKernelNode(&kernel, child, nullptr, 0, &launch));
  CHECK(cudaGraphAddHostNode(&host, graph, nullptr, 0, &call));
  CHECK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &stripes));
  CHECK(cudaGraphAddMemcpyNodeToSymbol(&symbol, graph, &fill, 1, bias, x, 64, 128, cudaMemcpyDeviceToDevice));
  CHECK(cudaGraphAddChildGraphNode(&nested, graph, &symbol, 1, child));
  a = 100;
  CHECK(cudaGraphAddKernelNode(&kernel, graph, &nested, 1, &launch));
  CHECK(cudaGraphAddMemcpyNode(&copy, graph, &kernel, 1, &back));
  CHECK(cudaGraphAddDependencies(graph, &copy, &host, nullptr, 1));
  CHECK(cudaGraphAddEventRecordNode(&record, graph, &host, 1, event));
  outline(graph);
  CHECK(cudaGraphInstantiate(&runnable, graph) || cudaGraphLaunch(runnable, stream) || cudaEventSynchronize(event));
  CHECK(cudaGraphNodeSetEnabled(runnable, kernel, 0));
  stripes.value = 9;
  CHECK(cudaGraphExecMemsetNodeSetParams(runnable, fill, &stripes));
  CHECK(cudaGraphLaunch(runnable, stream) || cudaStreamSynchronize(stream));

  CHECK(cudaGraphClone(&clone, graph) || cudaGraphNodeFindInClone(&twin, kernel, clone));
  CHECK(cudaGraphKernelNodeGetParams(twin, &read));
  printf("the clone has %d threads, a = %d, and %d\n", read.blockDim.x, *(int*)read.kernelParams[0], read.func == axpy);
  read.blockDim = 40;
  CHECK(cudaGraphKernelNodeSetParams(twin, &read));
  CHECK(cudaGraphInstantiate(&runnable, clone) || cudaGraphLaunch(runnable, stream) || cudaStreamSynchronize(stream));
  show("by hand", y, N);
}

void conditional(cudaStream_t stream, int* x, int* y) {
  cudaGraph_t graph, body;
  cudaGraphNode_t loop, chooser, branch, inner;
  cudaGraphExec_t runnable;
  cudaGraphConditionalHandle again, which;
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphConditionalHandleCreate(&again, graph, 1, cudaGraphCondAssignDefault));
  CHECK(cudaGraphConditionalHandleCreate(&which, graph));
  cudaGraphNodeParams repeat = {cudaGraphNodeTypeConditional}, either = {cudaGraphNodeTypeConditional};
  repeat.conditional = {again, cudaGraphCondTypeWhile, 1}, either.conditional = {which, cudaGraphCondTypeIf, 2};
  CHECK(cudaGraphAddNode(&loop, graph, nullptr, nullptr, 0, &repeat));
  CHECK(cudaStreamBeginCaptureToGraph(stream, repeat.conditional.phGraph_out[0], nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
  halve<<<1, 1, 0, stream>>>(x, again);
  CHECK(cudaStreamEndCapture(stream, &body));
  int value = 0;
  void* args[] = {&which, &value};
  cudaGraphNodeParams launch = {cudaGraphNodeTypeKernel};
  launch.kernel.func = (void*)choose, launch.kernel.gridDim = launch.kernel.blockDim = dim3(1), launch.kernel.kernelParams = args;
  CHECK(cudaGraphAddNode(&chooser, graph, &loop, nullptr, 1, &launch));
  CHECK(cudaGraphAddNode(&branch, graph, &chooser, nullptr, 1, &either));
  for (unsigned side : {0, 1}) {
    cudaMemsetParams mark = {y, 4, 50 + side, 4, 1, 1};
    CHECK(cudaGraphAddMemsetNode(&inner, either.conditional.phGraph_out[side], nullptr, 0, &mark));
  }
  CHECK(cudaGraphInstantiate(&runnable, graph));
  for (int start : {1000, 77}) {
    CHECK(cudaMemcpy(x, &start, 4, cudaMemcpyHostToDevice) || cudaGraphLaunch(runnable, stream));
    int halved = on_host(x, 1)[0];
    printf("%d is halved to %d, and the branch leaves %d\n", start, halved, on_host(y, 1)[0]);
  }
}

int main() {
  cudaStream_t stream;
  int *x = on_device(noise<int>(N, 100)), *y = on_device(noise<int>(N, 100)), *pinned;
  CHECK(cudaStreamCreate(&stream) || cudaMallocHost(&pinned, N * sizeof(int)));
  for (int i = 0; i < N; i++) pinned[i] = i + 1;
  captured(stream, x, y, pinned), by_hand(stream, x, y, pinned), conditional(stream, x, y);
}
