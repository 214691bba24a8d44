// SMs that want the same data: how their requests merge, what crosses between L2's partitions, and what L2 then holds.
#include "panels.cuh"

// In each round, the chosen SMs read the same fresh line, each `lag` cycles after the one before it.
__global__ void read_in_turn(const char* data, const int* ranks, int lag, Rendezvous* all, int* cycles) {
  constexpr int ROUNDS = 256, PERIOD_NS = 4096;
  int rank = ranks[sm_id()], total = 0;
  long long start = all->meet();
  if (rank < 0) return;
  for (int round = 0; round < ROUNDS; round++) {
    while (nanoseconds() < start + (round + 1) * PERIOD_NS) {}
    for (unsigned tick = clock(); unsigned(clock()) - tick < rank * lag;) {}
    total += time_load<Cache::L2>(data + round * 33 * LINE + threadIdx.x * 4);
  }
  cycles[rank] = total / ROUNDS;
}

const std::vector<int> LAGS{0, 25, 50, 75, 100, 200, 300, 500, 2000};

// A read that joins an earlier one is answered with it, and so sooner than a read on its own.
void measure_window(const std::string& name, int leader, int follower) {
  std::vector<int> ranks(sm_count(), IDLE), warm, cold;
  ranks[leader] = 0, ranks[follower] = 1;
  Buffer<int> on_device(ranks), cycles(2);
  Buffer<Rendezvous> all(1);
  for (int lag : LAGS) {
    flush_l2();
    for (std::vector<int>* found : {&cold, &warm}) {
      all.clear();
      launch(read_in_turn, every_sm(WARP), matrix(), on_device.data, lag, all.data, cycles.data);
      found->push_back(cycles.read()[1]);
    }
  }
  report("merging." + name + ".l2.cycles", warm);
  report("merging." + name + ".dram.cycles", cold);
}

// The rate at which data reaches the SMs, each of which counts its own copy.
void measure_sharing(const std::string& name, const Groups& groups) {
  for (int segment : {64, LINE})
    report("sharing." + name + format(".segment_%d.l2.gb_per_s", segment),
           run<Access::READ>(walk_in_l2(segment), shared_panels(groups)).gb_per_s);
  report("sharing." + name + ".dram.gb_per_s", cold_gb_per_s<Access::READ>({DRAM_PANEL, 1024}, shared_panels(groups)));
}

// The n-th SMs of all groups make up group n.
Groups across(const Groups& groups) {
  Groups crosswise;
  for (const Sms& sms : groups) {
    crosswise.resize(std::max(crosswise.size(), sms.size()));
    for (size_t i = 0; i < sms.size(); i++) crosswise[i].push_back(sms[i]);
  }
  return crosswise;
}

// Parts the two SMs of each TPC.
Groups odd_and_even(const Groups& gpcs) {
  Groups halves(2 * gpcs.size());
  for (size_t gpc = 0; gpc < gpcs.size(); gpc++)
    for (int sm : gpcs[gpc]) halves[2 * gpc + sm % 2].push_back(sm);
  return halves;
}

void measure_gpcs(const Groups& gpcs) {
  measure_sharing("two_of_gpc", split(odd_and_even(gpcs), 2));
  measure_sharing("four_of_gpc", split(odd_and_even(gpcs), 4));
  measure_sharing("gpc", gpcs);
  measure_sharing("across_gpcs", across(gpcs));
  measure_window("gpc", gpcs[0][0], gpcs[0][2]);
  measure_window("across_gpcs", gpcs[0][0], gpcs[1][0]);
}

const std::vector<int> SIXTEENTHS{4, 6, 7, 8, 9, 10, 12, 13, 14, 15, 16, 24, 32};

// Bandwidth by footprint, in sixteenths of L2. The SMs of a pair are half a panel apart.
void measure_capacity(const std::string& name, const Groups& groups) {
  std::vector<double> rates;
  for (int sixteenths : SIXTEENTHS) {
    constexpr int STEP = 4 * KB;
    Walk walk{size_t(device().l2CacheSize) * sixteenths / 16 / groups.size() / STEP * STEP, STEP, 32, STEP / VECTOR};
    rates.push_back(run<Access::READ>(walk, shared_panels(groups, walk.steps() / 2)).gb_per_s);
  }
  report("capacity." + name + ".gb_per_s", rates);
}

// A write leaves its line at home and in the writer's partition. So half of what the other partition then reads must
// cross the link, and a quarter of all that is read crosses each way.
void measure_link(const Groups& partitions) {
  Sms writers, readers;
  for (const Sms& pair : across(partitions))
    if (pair.size() == 2) {
      writers.insert(writers.end(), pair.begin(), pair.end());
      readers.insert(readers.end(), pair.rbegin(), pair.rend());
    }
  std::vector<double> sizes, first, second;
  for (int steps : {3, 8}) {
    Walk walk = walk_in_l2(LINE);
    walk.panel_bytes = walk.panel_bytes * steps / 8, walk.passes = 1;
    double bytes = walk.panel_bytes * readers.size();
    std::vector<double> first_tries, second_tries;
    for (int i = 0; i < 15; i++) {
      flush_l2();
      run_once<Access::WRITE>(walk, own_panels(writers));
      for (auto* tries : {&first_tries, &second_tries})
        tries->push_back(bytes / run_once<Access::READ>(walk, own_panels(readers)).gb_per_s);
    }
    sizes.push_back(bytes), first.push_back(median(first_tries)), second.push_back(median(second_tries));
  }
  report("link.read.bytes", sizes);
  report("link.first_read.ns", first);
  report("link.second_read.ns", second);
}

int main() {
  Groups chip{first_sms()}, gpcs = find_gpcs(), partitions = find_partitions();
  measure_sharing("none", split(chip, 1));
  measure_sharing("tpc", split(chip, 2));
  measure_sharing("chip", chip);
  report("merging.lag.cycles", LAGS);
  measure_window("tpc", 0, 1);
  if (gpcs.size() > 1) measure_gpcs(gpcs);
  report("capacity.sixteenths", SIXTEENTHS);
  measure_capacity("own", split(chip, 1));
  if (partitions.size() == 1) return 0;
  measure_sharing("across_partitions", across(partitions));
  measure_capacity("across_partitions", across(partitions));
  measure_link(partitions);
}
