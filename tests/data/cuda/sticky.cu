// What calls return once a kernel has faulted, and when a kernel's printf reaches the host. The argument is the fault.
#include <cassert>

#include "check.h"

__global__ void say(const char* words) { printf("device: %s\n", words); }
__global__ void fault(int* p, char kind) {
  if (kind == 'w') ((int*)size_t(kind + 1))[threadIdx.x] = 1;
  if (kind == 'm') *(int*)((char*)p + 1) = 1;
  if (kind == 't') __trap();
  assert(kind != 'a');
}

template <class Call> void printing(const char* name, Call call) {
  say<<<1, 1>>>(on_device(std::vector<char>(name, name + strlen(name) + 1)));
  puts("launched");
  call();
  printf("after %s\n", name);
  cudaDeviceSynchronize();
}

int main(int argc, char** argv) {
  int *d = on_device(std::vector<int>(4)), *p, host;
  cudaEvent_t event;
  cudaStream_t stream;
  cudaEventCreate(&event);
  if (argc == 1) {
    cudaMalloc(&p, 4);
    printing("a copy", [&] { cudaMemcpy(&host, d, 4, cudaMemcpyDeviceToHost); });
    printing("a copy to the device", [&] { cudaMemcpy(d, &host, 4, cudaMemcpyHostToDevice); });
    printing("a memset", [&] { cudaMemset(d, 0, 4); });
    printing("a free", [&] { cudaFree(p); });
    printing("an event", [&] { cudaEventRecord(event), cudaEventSynchronize(event); });
    printing("a stream", [&] { cudaStreamSynchronize(0); });
    printing("polling", [&] { while (cudaStreamQuery(0)) continue; });
    printing("a reset", [&] { cudaDeviceReset(); });
    say<<<1, 1>>>(on_device(std::vector<char>{'e', 'n', 'd', 0}));
    return puts("the program ends without waiting") < 0;
  }
  LAUNCH(fault<<<1, 1>>>(d, argv[1][0]));
  TRY(cudaDeviceSynchronize());
  TRY(cudaGetLastError());
  TRY(cudaDeviceSynchronize());
  TRY(cudaMalloc(&p, 4));
  TRY(cudaMemcpy(&host, d, 4, cudaMemcpyDeviceToHost));
  TRY(cudaStreamCreate(&stream));
  TRY(cudaEventQuery(event));
  TRY(cudaGetDeviceCount(&host));
  TRY(cudaGetDevice(&host));
  TRY(cudaDeviceGetAttribute(&host, cudaDevAttrWarpSize, 0));
  LAUNCH(fault<<<1, 1>>>(d, 0));
  TRY(cudaFree(d));
  TRY(cudaDeviceReset());
  TRY(cudaMalloc(&p, 4));
}
