// The runtime's calls that need no server, or return no error code. Most come from the host code that nvcc writes.
#include "client.h"

enum { NESTED_LAUNCHES = 64 };

typedef struct {
  unsigned x, y, z;
} dim3;

// What stands between <<< and >>>. The arguments of one launch may make another.
static __thread struct configuration {
  dim3 grid, block;
  size_t shared_bytes;
  void *stream;
} configurations[NESTED_LAUNCHES];
static __thread int depth;

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void *stream) {
  if (depth == NESTED_LAUNCHES) return INVALID_VALUE;
  configurations[depth++] = (struct configuration){grid, block, shared_bytes, stream};
  return SUCCESS;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, void **stream) {
  if (!depth) return MISSING_CONFIGURATION;
  struct configuration top = configurations[--depth];
  *grid = top.grid, *block = top.block, *shared_bytes = top.shared_bytes, *stream = top.stream;
  return SUCCESS;
}

// A fat binary's handle is its address, and a kernel's is that of its host function.
void *__cudaRegisterFatBinary(void *wrapper) { return wrapper; }

void __cudaRegisterFatBinaryEnd(void *wrapper) {}

void __cudaUnregisterFatBinary(void *wrapper) {
  warpsim_forget((uintptr_t)wrapper);
  warpsim_defer(&(struct request){"__cudaUnregisterFatBinary", RUNTIME, .arguments = {(uintptr_t)wrapper}});
}

int __cudaGetKernel(const void **kernel, const void *function) {
  *kernel = function;
  return SUCCESS;
}

char __cudaInitModule(void *wrapper) {
  return warpsim_call(&(struct request){"__cudaInitModule", RUNTIME, .arguments = {(uintptr_t)wrapper}}) == SUCCESS;
}

static const char UNKNOWN[] = "unrecognized error code";

const char *cudaGetErrorName(int code) { return warpsim_error(code) ? warpsim_error(code)->runtime_name : UNKNOWN; }

const char *cudaGetErrorString(int code) { return warpsim_error(code) ? warpsim_error(code)->words : UNKNOWN; }
