// Host threads, callbacks that hold a stream up, registered and pitched memory, pools, variables, fork and exit.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "check.h"

struct Polynomial { int terms[3]; };
__constant__ Polynomial polynomial = {{1, 2, 3}};
__device__ int calls, unused[2] = {8, 9};
__device__ int* pointer_to_calls = &calls;
__device__ int square(int x) { return x * x; }
__device__ int (*operation)(int) = square;

__global__ void evaluate(int* x, int (*finish)(int) = nullptr) {
  int value = x[threadIdx.x], *terms = polynomial.terms;
  value = terms[0] + value * (terms[1] + value * terms[2]);
  x[threadIdx.x] = finish ? finish(value) : value;
  if (threadIdx.x == 0) atomicAdd(pointer_to_calls, 1);
}

void threads() {
  std::vector<std::thread> workers;
  int* x = on_device(noise<int>(4 * 32, 10));
  for (int t = 0; t < 4; t++)
    workers.emplace_back([=] {
      for (int turn = 0; turn < 3; turn++) evaluate<<<1, 32, 0, cudaStreamPerThread>>>(x + 32 * t);
      CHECK(cudaStreamSynchronize(cudaStreamPerThread));
      cudaSetDevice(9);  // an error that the main thread must not see
    });
  for (auto& worker : workers) worker.join();
  TRY(cudaGetLastError());
  show("threads", x, 4 * 32);
}

void gate() {
  static std::atomic<bool> open;
  cudaStream_t held, waiting, free;
  cudaEvent_t passed;
  int *x, *y = on_device(noise<int>(32, 10));
  CHECK(cudaMallocHost(&x, 4) || cudaEventCreate(&passed));
  *x = 1;
  evaluate<<<1, 1>>>(y);
  CHECK(cudaDeviceSynchronize());
  for (cudaStream_t* stream : {&held, &waiting, &free}) CHECK(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
  CHECK(cudaLaunchHostFunc(held, [](void*) { while (!open) usleep(100); }, nullptr));
  CHECK(cudaEventRecord(passed, held) || cudaStreamWaitEvent(waiting, passed));
  evaluate<<<1, 1, 0, waiting>>>(x);
  auto announce = [](cudaStream_t, cudaError_t error, void* x) { printf("callback: %d, %d\n", error, *(int*)x); };
  CHECK(cudaStreamAddCallback(waiting, announce, x, 0));
  evaluate<<<1, 32, 0, free>>>(y);
  TRY(cudaStreamSynchronize(free));
  TRY(cudaStreamQuery(waiting));
  TRY(cudaEventQuery(passed));
  *x = 2, open = true;
  TRY(cudaStreamSynchronize(waiting));
}

void memory() {
  std::vector<int> own = noise<int>(5000, 10);
  int *mapped, *pooled;
  CHECK(cudaHostRegister(&own[1], 4000 * sizeof(int), cudaHostRegisterMapped));
  CHECK(cudaHostGetDevicePointer(&mapped, &own[1], 0));
  own[1] = 10;
  evaluate<<<1, 64>>>(mapped);
  CHECK(cudaDeviceSynchronize() || cudaHostUnregister(&own[1]));
  printf("registered: %d %d %d\n", own[1], own[64], own[65]);

  cudaPitchedPtr volume;
  CHECK(cudaMalloc3D(&volume, make_cudaExtent(40, 6, 5)) || cudaMemset3D(volume, 1, make_cudaExtent(40, 6, 5)));
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = make_cudaPitchedPtr(own.data(), 80, 20, 7), copy.dstPtr = volume, copy.dstPos = make_cudaPos(8, 1, 2);
  copy.extent = make_cudaExtent(16, 4, 3), copy.kind = cudaMemcpyHostToDevice;
  CHECK(cudaMemcpy3D(&copy));
  CHECK(cudaMemcpy2D(own.data(), 40, volume.ptr, volume.pitch, 40, 30, cudaMemcpyDeviceToHost));
  show("pitched", own.data(), 300);

  cudaMemPool_t pool;
  cudaMemPoolProps properties = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice, 0}};
  uint64_t threshold = 1 << 30, used, most;
  CHECK(cudaMemPoolCreate(&pool, &properties) || cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  CHECK(cudaMallocFromPoolAsync(&pooled, 4096, pool, 0) || cudaMemsetAsync(pooled, 0, 4096));
  evaluate<<<1, 1024>>>(pooled);
  show("pooled", pooled, 1024);
  CHECK(cudaFreeAsync(pooled, 0) || cudaDeviceSynchronize());
  CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
  CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &most) || cudaMemPoolDestroy(pool));
  printf("the pool has %d in use, and had %d\n", int(used), int(most));
}

void variables() {
  int count, pair[2], (*finish)(int), *x = on_device(noise<int>(32, 10));
  Polynomial other = {{0, -1, 2}};
  CHECK(cudaMemcpyFromSymbol(pair, unused, sizeof pair) || cudaMemcpyFromSymbol(&finish, operation, sizeof finish));
  CHECK(cudaMemcpyToSymbol(polynomial, &other, sizeof other));
  evaluate<<<1, 32>>>(x, finish);
  show("through a pointer", x, 32);
  CHECK(cudaMemcpyFromSymbol(&count, calls, 4));
  printf("%d calls; %d %d\n", count, pair[0], pair[1]);
  CHECK(cudaDeviceReset() || cudaMemcpyFromSymbol(&count, calls, 4));
  printf("%d after a reset\n", count);
}

template <class Body> void in_child(Body body) {
  fflush(stdout);
  if (!fork()) body(), fflush(stdout), _exit(0);
  wait(nullptr);
}

int* kept;

int main() {
  in_child(threads);
  threads(), gate(), memory(), variables();
  in_child([] { TRY(cudaMalloc(&kept, 4)); });
  kept = on_device(noise<int>(8, 10));
  atexit([] { show("at exit", kept, 8), TRY(cudaFree(kept)); });
}
