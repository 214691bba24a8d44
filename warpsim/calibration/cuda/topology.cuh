// Which SMs are neighbours, and how to make chosen SMs start together.
#pragma once

#include "harness.cuh"

static __global__ void note_sm(int* sm_of_block) {
  for (long long start = clock64(); clock64() < start + 20000 + hash(blockIdx.x) % 20000;) {}
  sm_of_block[blockIdx.x] = sm_id();
}

// The SMs of each GPC, largest GPC first. A cluster never spans two, so GPUs without clusters give no answer.
inline std::vector<std::vector<int>> find_gpcs() {
  if (SM < 90) return {};
  std::vector<int> label(sm_count());
  std::iota(label.begin(), label.end(), 0);
  for (unsigned cluster : {3, 4, 5, 8}) {
    Buffer<int> sm_of_block(256 * cluster);
    launch(note_sm, {int(sm_of_block.size), 1, whole_sm(), cluster}, sm_of_block.data);
    std::vector<int> sms = sm_of_block.read();
    for (size_t block = 0; block < sms.size(); block++)
      std::replace(label.begin(), label.end(), int(label[sms[block]]), int(label[sms[block - block % cluster]]));
  }
  std::vector<std::vector<int>> gpcs(sm_count());
  for (int sm = 0; sm < sm_count(); sm++) gpcs[label[sm]].push_back(sm);
  std::stable_sort(gpcs.begin(), gpcs.end(), [](auto& one, auto& other) { return one.size() > other.size(); });
  while (gpcs.back().empty()) gpcs.pop_back();
  return gpcs;
}

// Where the blocks of one wave meet. It must be zeroed before each launch.
struct Rendezvous {
  unsigned arrived;
  volatile long long start;

  // Returns in all blocks at one tick of the global timer, and gives its time.
  __device__ long long meet() {
    if (threadIdx.x == 0) {
      if (atomicAdd(&arrived, 1) == gridDim.x - 1) start = (nanoseconds() + 8192) / 1024 * 1024;
      while (!start) {}
    }
    __syncthreads();
    long long time = start;
    while (nanoseconds() < time) {}
    return time;
  }
};
