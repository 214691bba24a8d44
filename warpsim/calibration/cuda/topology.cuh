// Which SMs are neighbours, and how to make chosen SMs start together.
#pragma once

#include "harness.cuh"

using Sms = std::vector<int>;
using Groups = std::vector<Sms>;

inline Sms first_sms(int count = sm_count()) {
  Sms sms(count);
  std::iota(sms.begin(), sms.end(), 0);
  return sms;
}

static __global__ void note_sm(int* sm_of_block) {
  constexpr int STAY = 20000;  // cycles, and up to as many again, so that later clusters get other sets of SMs
  for (long long start = clock64(); clock64() < start + STAY + hash(blockIdx.x) % STAY;) {}
  sm_of_block[blockIdx.x] = sm_id();
}

// The SMs of each GPC, largest first, as far as clusters show them: a cluster never spans two GPCs.
inline Groups find_gpcs() {
  if (SM < 90) return {};
  Sms label = first_sms();
  for (unsigned cluster : {3, 4, 5, 8}) {
    Buffer<int> sm_of_block(256 * cluster);
    launch(note_sm, {int(sm_of_block.size), 1, whole_sm(), cluster}, sm_of_block.data);
    Sms sms = sm_of_block.read();
    for (size_t block = 0; block < sms.size(); block++)
      std::replace(label.begin(), label.end(), int(label[sms[block]]), int(label[sms[block - block % cluster]]));
  }
  Groups gpcs(sm_count());
  for (int sm : first_sms()) gpcs[label[sm]].push_back(sm);
  std::stable_sort(gpcs.begin(), gpcs.end(), [](auto& one, auto& other) { return one.size() > other.size(); });
  while (gpcs.back().empty()) gpcs.pop_back();
  return gpcs;
}

static __global__ void time_atomics(unsigned* word, int sm, int* cycles) {
  constexpr int COUNT = 16;
  if (sm_id() != sm) return;
  unsigned value = atomicMax(word, 0), start = clock() + value;
  for (int i = 0; i < COUNT; i++) value = atomicMax(word + value, 0);
  wait_for(value);
  cycles[sm] = (unsigned(clock()) - start) / COUNT;
}

// The SMs of each partition of L2. An atomic is carried out at its line's home, which is far from those of the other.
inline Groups find_partitions() {
  constexpr int LEAST_DETOUR = 60;  // cycles
  Buffer<unsigned> word(1);
  Buffer<int> on_device(sm_count());
  for (int sm : first_sms()) launch(time_atomics, every_sm(1), word.data, sm, on_device.data);
  std::vector<int> cycles = on_device.read();
  Sms sms = first_sms();
  std::sort(sms.begin(), sms.end(), [&](int one, int other) { return cycles[one] < cycles[other]; });
  for (int i = sm_count() / 4; i < 3 * sm_count() / 4; i++)
    if (cycles[sms[i]] - cycles[sms[i - 1]] > LEAST_DETOUR)
      return {{sms.begin(), sms.begin() + i}, {sms.begin() + i, sms.end()}};
  return {sms};
}

// Where the blocks of one wave meet. It must be zeroed before each launch.
struct Rendezvous {
  unsigned arrived;
  volatile long long start;

  // Returns in all blocks at one tick of the global timer, and gives its time.
  __device__ long long meet() {
    constexpr int NOTICE_NS = 8192, TICK_NS = 1024;
    if (threadIdx.x == 0) {
      if (atomicAdd(&arrived, 1) == gridDim.x - 1) start = (nanoseconds() + NOTICE_NS) / TICK_NS * TICK_NS;
      while (!start) {}
    }
    __syncthreads();
    long long time = start;
    while (nanoseconds() < time) {}
    return time;
  }
};
