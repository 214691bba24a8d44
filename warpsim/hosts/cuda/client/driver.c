// The driver's calls that need something from inside the program.
#define _GNU_SOURCE
#include <dlfcn.h>

#include "client.h"

enum { WARP_SIZE = 32, MAX_WARPS = 32 };

const struct error *warpsim_error(int code) {
  for (const struct error *error = warpsim_errors; error->words; error++)
    if (error->code == code) return error;
  return NULL;
}

int cuGetErrorName(int code, const char **name) {
  const struct error *error = warpsim_error(code);
  *name = error ? error->driver_name : NULL;
  return *name ? SUCCESS : INVALID_VALUE;
}

int cuGetErrorString(int code, const char **words) {
  const struct error *error = warpsim_error(code);
  *words = error && error->driver_name ? error->words : NULL;
  return *words ? SUCCESS : INVALID_VALUE;
}

// Only NVIDIA's own code asks for these undocumented tables. The server is told which file that code is in.
int cuGetExportTable(const void **table, const void *id) {
  Dl_info caller = {.dli_fname = "the program"};
  dladdr(__builtin_return_address(0), &caller);
  *table = NULL;
  return warpsim_call(&(struct request){"cuGetExportTable", .arguments = {(uintptr_t)caller.dli_fname}});
}

// The server gets the dynamic shared memory for each number of warps.
int cuOccupancyMaxPotentialBlockSize(int *grid, int *block, void *function, size_t (*bytes_for)(int), size_t bytes, int limit) {
  size_t sizes[MAX_WARPS];
  for (int warps = 1; warps <= MAX_WARPS; warps++) {
    int threads = limit > 0 && limit < warps * WARP_SIZE ? limit : warps * WARP_SIZE;
    sizes[warps - 1] = bytes_for ? bytes_for(threads) : bytes;
  }
  return warpsim_call(&(struct request){
      "cuOccupancyMaxPotentialBlockSize",
      .arguments = {(uintptr_t)grid, (uintptr_t)block, (uintptr_t)function, (uintptr_t)sizes, limit},
  });
}

int cuOccupancyMaxPotentialBlockSizeWithFlags(int *grid, int *block, void *function, size_t (*bytes_for)(int), size_t bytes, int limit) {
  return cuOccupancyMaxPotentialBlockSize(grid, block, function, bytes_for, bytes, limit);
}
