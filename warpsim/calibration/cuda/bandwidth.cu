// The bandwidth of L2 and DRAM, to one SM and to many, as a GEMM's tile loads and stores see it.
#include "instructions.cuh"
#include "topology.cuh"

constexpr int THREADS = 1024, STEP_BYTES = THREADS * 16, IDLE = -1;
constexpr size_t SMALL_PANEL = 64 * KB, LARGE_PANEL = 4 * MB;

enum class Access { READ, READ_WHOLE_LINES, WRITE, COPY };

// Each SM walks along a panel of a matrix. A step takes one segment from each of the panel's rows.
struct Walk {
  size_t panel_bytes;
  int segment = LINE, passes = 1, threads = THREADS;

  __host__ __device__ int rows() const { return threads * 16 / segment; }
  __host__ __device__ int steps() const { return panel_bytes / (threads * 16); }
  __host__ __device__ size_t pitch() const { return panel_bytes / rows(); }
};

struct Task {
  int panel = IDLE, first_step = 0;
};

template <Access ACCESS, int DEPTH>
__global__ void __launch_bounds__(THREADS)
    walk_panels(char* matrix, size_t copy_offset, Walk walk, const Task* tasks, Rendezvous* all, Elapsed* elapsed) {
  Task task = tasks[sm_id()];
  int lanes = walk.segment / 16, column = task.first_step * walk.segment, pitch = walk.pitch();
  int steps = walk.passes * walk.steps();
  char* row = matrix + task.panel * walk.panel_bytes + threadIdx.x / lanes * size_t(pitch) + threadIdx.x % lanes * 16;
  uint4 value{hash(threadIdx.x), hash(threadIdx.x + THREADS), hash(~threadIdx.x), blockIdx.x};
  Elapsed start;
  start.nanoseconds = all->meet(), start.cycles = clock64();
  if (task.panel == IDLE) return;
#pragma unroll 8
  for (int step = 0; step < steps; step++, column = column + walk.segment < pitch ? column + walk.segment : 0) {
    if constexpr (ACCESS == Access::WRITE || ACCESS == Access::COPY) __stcg((uint4*)(row + copy_offset + column), value);
    if constexpr (ACCESS != Access::WRITE) {
#if SM >= 80
      uint32_t stage = shared_base() + step % 4 * STEP_BYTES + threadIdx.x * 16;
      cp_async<16, ACCESS == Access::READ_WHOLE_LINES ? Cache::L2_WHOLE_LINE : Cache::L2>(stage, row + column);
      cp_async_wait<DEPTH - 1>();
#else
      uint4 loaded = __ldcg((uint4*)(row + column));
      value.x ^= loaded.x ^ loaded.y ^ loaded.z ^ loaded.w;
#endif
    }
  }
#if SM >= 80
  cp_async_wait<0>();
#endif
  shared_words[threadIdx.x] = value.x;
  __syncthreads();
  if (threadIdx.x == 0) elapsed[sm_id()] = {clock64() - start.cycles, nanoseconds() - start.nanoseconds};
}

using Tasks = std::vector<Task>;
using Groups = std::vector<std::vector<int>>;

struct Rate {
  double gb_per_s, bytes_per_cycle;  // of all SMs, until the last is done
};

char* matrix() {
  static Buffer<char> both(2 * sm_count() * LARGE_PANEL);
  return both.data;
}

template <Access ACCESS, int DEPTH = 6>
Rate run_once(Walk walk, const Tasks& tasks) {
  static Buffer<Task> on_device(sm_count());
  static Buffer<Rendezvous> all(1);
  static Buffer<Elapsed> elapsed(sm_count());
  CHECK(cudaMemcpy(on_device.data, tasks.data(), tasks.size() * sizeof(Task), cudaMemcpyHostToDevice));
  all.clear(), elapsed.clear();
  size_t copy_offset = ACCESS == Access::COPY ? sm_count() * walk.panel_bytes : 0;
  launch(walk_panels<ACCESS, DEPTH>, {sm_count(), walk.threads, whole_sm()}, matrix(), copy_offset, walk,
         on_device.data, all.data, elapsed.data);
  double bytes = 0;
  Elapsed longest{};
  for (Elapsed one : elapsed.read()) {
    if (one.cycles) bytes += walk.panel_bytes * walk.passes * (ACCESS == Access::COPY ? 2 : 1);
    if (one.cycles > longest.cycles) longest = one;
  }
  return {bytes / longest.nanoseconds, bytes / longest.cycles};
}

template <Access ACCESS, int DEPTH = 6>
Rate run(Walk walk, const Tasks& tasks) {
  std::vector<Rate> tries(3);
  for (Rate& rate : tries) rate = run_once<ACCESS, DEPTH>(walk, tasks);
  std::sort(tries.begin(), tries.end(), [](Rate one, Rate other) { return one.gb_per_s < other.gb_per_s; });
  return tries[1];
}

// The SMs of a group read one panel, each `lag` steps behind the last.
Tasks shared_panels(const Groups& groups, int lag = 0, int steps = 1) {
  Tasks tasks(sm_count());
  for (int panel = 0; panel < groups.size(); panel++)
    for (int rank = 0; rank < groups[panel].size(); rank++) tasks[groups[panel][rank]] = {panel, rank * lag % steps};
  return tasks;
}

Groups split(const Groups& groups, size_t size) {
  Groups parts;
  for (auto& sms : groups)
    for (size_t i = 0; i < sms.size(); i++) {
      if (i % size == 0) parts.emplace_back();
      parts.back().push_back(sms[i]);
    }
  return parts;
}

Tasks own_panels(const std::vector<int>& sms) { return shared_panels(split({sms}, 1)); }

std::vector<int> first_sms(int count) {
  std::vector<int> sms(count);
  std::iota(sms.begin(), sms.end(), 0);
  return sms;
}

void measure_l2(const std::string& scope, const std::vector<int>& sms) {
  size_t panel = SMALL_PANEL;
  while (panel > STEP_BYTES && 2 * panel * sms.size() > device().l2CacheSize) panel /= 2;
  for (int segment : {32, 64, 128, 512}) {
    Walk walk{panel, segment, 128};
    std::string name = "l2." + scope + format(".segment_%d", segment);
    Rate read = run<Access::READ>(walk, own_panels(sms)), write = run<Access::WRITE>(walk, own_panels(sms));
    report(name + ".read.bytes_per_cycle", read.bytes_per_cycle);
    report(name + ".write.bytes_per_cycle", write.bytes_per_cycle);
    if (sms.size() < sm_count()) continue;
    report(name + ".read.gb_per_s", read.gb_per_s);
    report(name + ".write.gb_per_s", write.gb_per_s);
  }
  report("l2." + scope + ".copy.bytes_per_cycle", run<Access::COPY>({panel, LINE, 128}, own_panels(sms)).bytes_per_cycle);
}

void measure_dram() {
  Tasks all = own_panels(first_sms(sm_count()));
  for (int segment : {32, 64, 128, 256, 1024, STEP_BYTES}) {
    Walk walk{LARGE_PANEL, segment, 2};
    std::string name = format("dram.segment_%d", segment);
    report(name + ".read.gb_per_s", run<Access::READ>(walk, all).gb_per_s);
    if (segment < LINE) report(name + ".read_whole_lines.gb_per_s", run<Access::READ_WHOLE_LINES>(walk, all).gb_per_s);
    report(name + ".write.gb_per_s", run<Access::WRITE>(walk, all).gb_per_s);
    report(name + ".copy.gb_per_s", run<Access::COPY>(walk, all).gb_per_s);
  }
  for (int sms : {1, 8, 32, 64})
    if (sms < sm_count()) {
      flush_l2();
      report(format("dram.sms_%d.read.gb_per_s", sms),
             run_once<Access::READ>({LARGE_PANEL}, own_panels(first_sms(sms))).gb_per_s);
    }
}

// Bytes in flight over bandwidth is the latency under that load.
template <int DEPTH>
void measure_in_flight(int threads) {
  Tasks all = own_panels(first_sms(sm_count()));
  std::string name = format(".in_flight_%dkb.gb_per_s", DEPTH * threads * 16 / 1024);
  report("l2.one_sm" + name, run<Access::READ, DEPTH>({SMALL_PANEL, LINE, 64, threads}, own_panels({0})).gb_per_s);
  report("l2.all_sms" + name, run<Access::READ, DEPTH>({SMALL_PANEL, LINE, 64, threads}, all).gb_per_s);
  report("dram" + name, run<Access::READ, DEPTH>({LARGE_PANEL, 1024, 1, threads}, all).gb_per_s);
}

// With `shared`, every SM reads all the data, each from a place of its own, so both partitions want all of it.
void measure_capacity() {
  std::vector<double> sizes, own, shared;
  for (int sixteenths : {4, 6, 7, 8, 9, 10, 12, 14, 16, 20, 24, 32}) {
    int steps = std::max<size_t>(size_t(device().l2CacheSize) * sixteenths / 16 / sm_count() / STEP_BYTES, 1);
    size_t panel = steps * STEP_BYTES;
    sizes.push_back(double(panel) * sm_count() / MB);
    own.push_back(run<Access::READ>({panel, STEP_BYTES, 32}, own_panels(first_sms(sm_count()))).gb_per_s);
    Tasks spread = shared_panels({first_sms(sm_count())}, steps, steps * sm_count());
    shared.push_back(run<Access::READ>({panel * sm_count(), STEP_BYTES}, spread).gb_per_s);
  }
  report("l2.footprint.mb", sizes);
  report("l2.footprint.own.gb_per_s", own);
  report("l2.footprint.shared.gb_per_s", shared);
}

// A line that has just been written is in its home partition. Half of another SM's first reads then cross the link.
void measure_link() {
  std::vector<int> sms = first_sms(sm_count());
  Tasks writers = own_panels(sms);
  std::rotate(sms.begin(), sms.begin() + sm_count() / 3, sms.end());
  for (size_t panel : {64 * KB, 128 * KB}) {
    std::vector<double> first, second;
    for (int i = 0; i < 9; i++) {
      flush_l2();
      run_once<Access::WRITE>({panel}, writers);
      first.push_back(panel * sm_count() / run_once<Access::READ>({panel}, own_panels(sms)).gb_per_s);
      second.push_back(panel * sm_count() / run_once<Access::READ>({panel}, own_panels(sms)).gb_per_s);
    }
    report(format("link.panel_%zukb.first_read.ns", panel / KB), median(first));
    report(format("link.panel_%zukb.second_read.ns", panel / KB), median(second));
  }
}

void measure_sharing(const std::string& name, const Groups& groups) {
  Walk warm{2 * SMALL_PANEL, LINE, 32}, narrow{2 * SMALL_PANEL, 64, 32};
  report("sharing." + name + ".l2.gb_per_s", run<Access::READ>(warm, shared_panels(groups)).gb_per_s);
  report("sharing." + name + ".l2_segment_64.gb_per_s", run<Access::READ>(narrow, shared_panels(groups)).gb_per_s);
  flush_l2();
  report("sharing." + name + ".dram.gb_per_s", run_once<Access::READ>({LARGE_PANEL, 1024}, shared_panels(groups)).gb_per_s);
}

// The n-th SM of every GPC is in group n.
Groups across(const Groups& gpcs) {
  Groups groups(gpcs[0].size());
  for (auto& sms : gpcs)
    for (size_t i = 0; i < sms.size(); i++) groups[i].push_back(sms[i]);
  return groups;
}

Groups odd_and_even(const Groups& gpcs) {
  Groups halves(2 * gpcs.size());
  for (size_t gpc = 0; gpc < gpcs.size(); gpc++)
    for (int sm : gpcs[gpc]) halves[2 * gpc + sm % 2].push_back(sm);
  return halves;
}

int main(int argc, char**) {
  Groups gpcs = find_gpcs(), chip{first_sms(sm_count())};
  measure_sharing("none", split(chip, 1));
  measure_sharing("tpc", split(chip, 2));
  measure_sharing("chip", chip);
  if (!gpcs.empty()) {
    measure_sharing("gpc_2", split(odd_and_even(gpcs), 2));
    measure_sharing("gpc_4", split(odd_and_even(gpcs), 4));
    measure_sharing("gpc", gpcs);
    measure_sharing("across_gpcs_2", split(across(gpcs), 2));
    measure_sharing("across_gpcs", across(gpcs));
    if (argc > 1) return 0;
    for (int sms : {4, 8, 12}) measure_l2(format("gpc_%d", sms), {gpcs[0].begin(), gpcs[0].begin() + sms});
    measure_l2("gpc", gpcs[0]);
  }
  measure_l2("one_sm", {0});
  measure_l2("tpc", {0, 1});
  measure_l2("half_sms", first_sms(sm_count() / 2));
  measure_l2("all_sms", chip[0]);
  measure_dram();
  measure_capacity();
  measure_link();
  if (SM < 80) return 0;
  for (int threads : {128, 256, 512}) measure_in_flight<2>(threads);
  measure_in_flight<3>(512), measure_in_flight<4>(512), measure_in_flight<3>(1024), measure_in_flight<4>(1024);
}
