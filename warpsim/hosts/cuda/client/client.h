// What the stand-ins for libcudart and libcuda share. libraries.py writes a function for each call, which hands its
// arguments to warpsim_call. Those functions are weak, so one in runtime.c or driver.c takes their place.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, NOT_INITIALIZED = 3, MISSING_CONFIGURATION = 52, NO_DEVICE = 100, NOT_PERMITTED = 800 };

// As server.py reads it.
struct request {
  char name[80];
  uint32_t runtime;     // 12 or 13, or 0 for the driver
  uint32_t per_thread;  // whether the null stream is the thread's own
  uint64_t arguments[16];
};

struct error {
  int code;
  const char *runtime_name, *driver_name, *words;
};

extern const struct error warpsim_errors[];
extern void *const warpsim_entry_points[];

// Waits for the server's answer.
int warpsim_call(const struct request *request);
// Keeps the request until the next call, so that a program may fork, or never use the GPU, after it has registered kernels.
int warpsim_defer(const struct request *request);
// Drops the requests that are kept and have this first argument.
void warpsim_forget(uint64_t first_argument);
// Null for a code that warpsim doesn't know.
const struct error *warpsim_error(int code);
