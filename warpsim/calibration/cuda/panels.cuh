// Traffic like a GEMM's: chosen SMs walk along panels of a matrix, and each step takes a segment from every row.
#pragma once

#include "instructions.cuh"
#include "topology.cuh"

constexpr int THREADS = MAX_THREADS, STEP_BYTES = THREADS * VECTOR, IDLE = -1;
constexpr int USUAL_DEPTH = 5;  // copies that a thread has in flight
constexpr size_t DRAM_PANEL = 8 * MB;

enum class Access { READ, READ_WHOLE_LINES, READ_IN_STEP, WRITE, COPY };

struct Walk {
  size_t panel_bytes;
  int segment = LINE, passes = 1, threads = THREADS;
  int padding = 0;  // of each row, in bytes

  __host__ __device__ int steps() const { return panel_bytes / (threads * VECTOR); }
};

// Eight steps over a panel so small that all SMs' panels stay in L2. No line is asked for twice at once.
inline Walk walk_in_l2(int segment) {
  constexpr int STEPS = 8, PASSES = 64;
  size_t panel = STEPS * STEP_BYTES;
  while (2 * panel * sm_count() > device().l2CacheSize) panel /= 2;
  return {panel, segment, PASSES, int(panel / STEPS / VECTOR)};
}

struct Task {
  int panel = IDLE, first_step = 0;
};

// Each of the DEPTH copies in flight has its own stage: the GPU drops some copies to a place that awaits another.
template <Access ACCESS, int DEPTH>
__global__ void __launch_bounds__(THREADS)
    walk_panels(char* matrix, Walk walk, const Task* tasks, Rendezvous* all, Elapsed* elapsed) {
  constexpr Cache CACHE = ACCESS == Access::READ_WHOLE_LINES ? Cache::L2_WHOLE_LINE : Cache::L2;
  constexpr int UNROLL = SM >= 80 ? DEPTH : 8;
  Task task = tasks[sm_id()];
  int lanes = walk.segment / VECTOR, width = walk.steps() * walk.segment, column = task.first_step * walk.segment;
  int steps = walk.passes * walk.steps();
  size_t row = (task.panel * blockDim.x + threadIdx.x) / lanes;
  char* from = matrix + row * (width + walk.padding) + threadIdx.x % lanes * VECTOR;
  char* to = ACCESS == Access::COPY ? from + gridDim.x * walk.panel_bytes : from;
  uint4 value{hash(threadIdx.x), hash(threadIdx.x + THREADS), hash(~threadIdx.x), blockIdx.x};
  uint32_t sum = 0;
  long long start_ns = all->meet(), start = clock64();
  if (task.panel == IDLE) return;
#pragma unroll UNROLL
  for (int step = 0; step < steps; step++) {
    if constexpr (ACCESS == Access::WRITE || ACCESS == Access::COPY) __stcg((uint4*)(to + column), value);
    if constexpr (ACCESS != Access::WRITE && SM >= 80) {
      cp_async<VECTOR, CACHE>(shared_base() + step % DEPTH * STEP_BYTES + threadIdx.x * VECTOR, from + column);
      cp_async_wait<DEPTH - 1>();
    } else if constexpr (ACCESS != Access::WRITE) {
      uint4 loaded = __ldcg((uint4*)(from + column));
      sum ^= loaded.x ^ loaded.y ^ loaded.z ^ loaded.w;
    }
    column = column + walk.segment < width ? column + walk.segment : 0;
    if constexpr (ACCESS == Access::READ_IN_STEP) __syncthreads();
  }
  if constexpr (SM >= 80) cp_async_wait<0>();
  *(volatile uint32_t*)&shared_words[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x == 0) elapsed[sm_id()] = {clock64() - start, nanoseconds() - start_ns};
}

using Tasks = std::vector<Task>;

// Of all SMs together, until the last is done.
struct Rate {
  double gb_per_s, bytes_per_cycle;
};

inline char* matrix() {
  static Buffer<char> source_and_copy(2 * sm_count() * DRAM_PANEL);
  return source_and_copy.data;
}

template <Access ACCESS, int DEPTH = USUAL_DEPTH>
Rate run_once(Walk walk, const Tasks& tasks) {
  static Buffer<Task> on_device(sm_count());
  static Buffer<Rendezvous> all(1);
  static Buffer<Elapsed> elapsed(sm_count());
  on_device.write(tasks), all.clear(), elapsed.clear();
  launch(walk_panels<ACCESS, DEPTH>, every_sm(walk.threads), matrix(), walk, on_device.data, all.data, elapsed.data);
  double bytes = 0;
  Elapsed longest{};
  for (Elapsed one : elapsed.read()) {
    if (one.cycles) bytes += walk.panel_bytes * walk.passes * (ACCESS == Access::COPY ? 2 : 1);
    if (one.cycles > longest.cycles) longest = one;
  }
  return {bytes / longest.nanoseconds, bytes / longest.cycles};
}

// The median of three runs, each of which finds L2 as the last left it.
template <Access ACCESS, int DEPTH = USUAL_DEPTH>
Rate run(Walk walk, const Tasks& tasks) {
  std::vector<Rate> tries(3);
  for (Rate& rate : tries) rate = run_once<ACCESS, DEPTH>(walk, tasks);
  std::sort(tries.begin(), tries.end(), [](Rate one, Rate other) { return one.gb_per_s < other.gb_per_s; });
  return tries[1];
}

// The median of several runs, each of which finds nothing in L2.
template <Access ACCESS, int DEPTH = USUAL_DEPTH>
double cold_gb_per_s(Walk walk, const Tasks& tasks) {
  return median_of(7, [&] {
    flush_l2();
    return run_once<ACCESS, DEPTH>(walk, tasks).gb_per_s;
  });
}

// The SMs of a group share a panel, each `lead` steps ahead of the one before it.
inline Tasks shared_panels(const Groups& groups, int lead = 0) {
  Tasks tasks(sm_count());
  for (int panel = 0; panel < groups.size(); panel++)
    for (int rank = 0; rank < groups[panel].size(); rank++) tasks[groups[panel][rank]] = {panel, rank * lead};
  return tasks;
}

// Cuts each group into parts of `size`.
inline Groups split(const Groups& groups, size_t size) {
  Groups parts;
  for (const Sms& sms : groups)
    for (size_t i = 0; i < sms.size(); i++) {
      if (i % size == 0) parts.emplace_back();
      parts.back().push_back(sms[i]);
    }
  return parts;
}

inline Tasks own_panels(const Sms& sms = first_sms()) { return shared_panels(split({sms}, 1)); }
