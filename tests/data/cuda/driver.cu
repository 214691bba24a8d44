// The driver API: its errors, its linker, libraries, packed parameters, 2D copies and entry points.
#include <cuda.h>

#include "check.h"

#undef TRY
#define TRY(...) tell(#__VA_ARGS__, (__VA_ARGS__))

void tell(const char* call, CUresult result) {
  const char *name, *words;
  cuGetErrorName(result, &name), cuGetErrorString(result, &words);
  printf("%s: %s (%s)\n", call, name, words);
}

char CALLER[] = R"(.version 8.0
.target sm_80
.address_size 64
.extern .func (.param .b32 y) triple(.param .b32 x);
.visible .entry apply(.param .u32 add, .param .u64 values) {
  .reg .b32 %r<3>;
  .reg .b64 %p;
  ld.param.u64 %p, [values];
  ld.param.u32 %r2, [add];
  mov.u32 %r0, %tid.x;
  mad.wide.u32 %p, %r0, 4, %p;
  ld.global.u32 %r1, [%p];
  { .param .b32 x; .param .b32 y; st.param.b32 [x], %r1; call (y), triple, (x); ld.param.b32 %r1, [y]; }
  add.u32 %r1, %r1, %r2;
  st.global.u32 [%p], %r1;
  ret;
})";
char CALLEE[] = R"(.version 8.0
.target sm_80
.address_size 64
.visible .global .u32 factor = 3;
.visible .func (.param .b32 y) triple(.param .b32 x) {
  .reg .b32 %r<2>;
  ld.param.b32 %r0, [x];
  ld.global.u32 %r1, [factor];
  mul.lo.u32 %r0, %r0, %r1;
  st.param.b32 [y], %r0;
  ret;
})";

__global__ void negate(int* x) { x[threadIdx.x] = -x[threadIdx.x]; }

void tensor_maps(CUdeviceptr d) {
  CUtensorMap map;
  auto encode = [&](CUdeviceptr address, cuuint64_t stride, cuuint32_t width, int swizzle) {
    cuuint64_t sizes[] = {64, 4};
    cuuint32_t box[] = {width, 2}, steps[] = {1, 1};
    return cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, (void*)address, sizes, &stride, box, steps,
                                  CU_TENSOR_MAP_INTERLEAVE_NONE, CUtensorMapSwizzle(swizzle),
                                  CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  TRY(encode(d, 256, 32, 3));
  TRY(encode(0, 256, 32, 3));
  TRY(encode(d + 4, 256, 32, 0));
  TRY(encode(d, 260, 32, 0));
  TRY(encode(d, 256, 3, 0));
  TRY(encode(d, 256, 64, 3));
}

int main() {
  CUcontext context, current;
  CUdeviceptr d, base, variable;
  CUmodule module;
  CUfunction apply;
  size_t size;
  int value;
  TRY(cuDeviceGetCount(&value));
  TRY(cuInit(1));
  TRY(cuInit(0));
  TRY(cuDeviceGet(&value, 1));
  TRY(cuMemAlloc(&d, 4));
  TRY(cuCtxPopCurrent(&current));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxPushCurrent(context));
  TRY(cuMemAlloc(&d, 0));
  CHECK(cuMemAlloc(&d, 1024));
  CHECK(cuMemGetAddressRange(&base, &size, d + 100));
  printf("range %d %zu\n", base == d, size);
  TRY(cuMemGetAddressRange(&base, &size, 64));
  TRY(cuPointerGetAttribute(&value, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)&value));
  TRY(cuMemsetD32(d + 2, 0, 1));
  TRY(cuModuleLoadData(&module, "no PTX"));
  TRY(cuModuleLoadData(&module, ".version 8.0\n.target sm_80\n.address_size 64\n.entry broken( {"));
  TRY(cuModuleLoad(&module, "absent.ptx"));
  tensor_maps(d);

  CUlinkState linker;
  void* image;
  CHECK(cuLinkCreate(0, nullptr, nullptr, &linker));
  CHECK(cuLinkAddData(linker, CU_JIT_INPUT_PTX, CALLER, sizeof CALLER, "caller", 0, nullptr, nullptr));
  CHECK(cuLinkAddData(linker, CU_JIT_INPUT_PTX, CALLEE, sizeof CALLEE, "callee", 0, nullptr, nullptr));
  CHECK(cuLinkComplete(linker, &image, &size));
  CHECK(cuModuleLoadData(&module, image));
  CHECK(cuModuleGetFunction(&apply, module, "apply"));
  TRY(cuModuleGetGlobal(&variable, &size, module, "absent"));
  CHECK(cuModuleGetGlobal(&variable, &size, module, "factor"));
  CHECK(cuMemsetD32(variable, 5, 1));
  CHECK(cuMemsetD16(d, 0x0102, 512));
  CHECK(cuMemsetD2D32(d, 64, 7, 3, 4));

  struct { int add; CUdeviceptr values; } packed = {10, d};
  size = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  void* args[] = {&packed.add, &d};
  TRY(cuLaunchKernel(apply, 1, 1, 1, 64, 1, 1, 0, 0, nullptr, extra));
  TRY(cuLaunchKernel(apply, 1, 1, 1, 64, 1, 1, 0, 0, args, extra));
  TRY(cuLaunchKernel(apply, 1, 1, 1, 2048, 1, 1, 0, 0, args, nullptr));
  TRY(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, 0, args, nullptr));
  int grid, block;
  CHECK(cuOccupancyMaxPotentialBlockSize(&grid, &block, apply, nullptr, 0, 300));
  printf("suggested: %d of %d\n", grid, block);
  CHECK(cuOccupancyMaxPotentialBlockSize(&grid, &block, apply, [](int threads) { return size_t(150 * threads); }, 0, 0));
  printf("with shared memory for each thread: %d of %d\n", grid, block);

  CUlibrary library;
  CUkernel kernel;
  CHECK(cuLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK(cuLinkDestroy(linker));
  CHECK(cuLibraryGetKernel(&kernel, library, "apply"));
  CUlaunchConfig config = {1, 1, 1, 32, 1, 1};
  CHECK(cuLaunchKernelEx(&config, (CUfunction)kernel, args, nullptr));
  negate<<<1, 16>>>((int*)d);
  CHECK(cudaGetFuncBySymbol(&apply, (void*)negate));
  CHECK(cuLaunchKernel(apply, 1, 1, 1, 1, 1, 1, 0, 0, &args[1], nullptr));

  int corner[2][4];
  CUDA_MEMCPY2D copy = {};
  copy.srcMemoryType = CU_MEMORYTYPE_DEVICE, copy.srcDevice = d, copy.srcPitch = 64, copy.srcXInBytes = 4, copy.srcY = 1;
  copy.dstMemoryType = CU_MEMORYTYPE_HOST, copy.dstHost = corner, copy.dstPitch = 16, copy.WidthInBytes = 16, copy.Height = 2;
  CHECK(cuMemcpy2D(&copy));
  printf("corner %d %d %d\n", corner[0][0], corner[0][3], corner[1][1]);
  show("values", (int*)d, 256);

  void* function;
  CUdriverProcAddressQueryResult found;
  TRY(cuGetProcAddress("cuNothing", &function, 12000, 0, &found));
  printf("found %d, %d\n", found, function != nullptr);
  CHECK(cuGetProcAddress("cuMemFree", &function, 12000, 0, &found));
  TRY(((decltype(&cuMemFree))function)(d));
  TRY(cuMemFree(d));
  CHECK(cuModuleUnload(module));
  CHECK(cuCtxPopCurrent(&current));
  printf("popped %d\n", current == context);
  for (int code : {2, 3, 4, 100, 101, 200, 201, 209, 218, 301, 400, 401, 500, 600, 700, 701, 709, 710, 712, 713, 716, 719, 720, 800, 801, 900, 912})
    tell("code", CUresult(code));
}
