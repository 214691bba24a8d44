// The bandwidth of L2 and DRAM, to one SM and to many, when no two SMs want the same data.
#include "panels.cuh"

void measure_l2(const std::string& scope, const Sms& sms) {
  for (int segment : {32, 64, 128, 512}) {
    std::string name = "l2." + scope + format(".segment_%d", segment);
    Rate write = run<Access::WRITE>(walk_in_l2(segment), own_panels(sms));
    Rate read = run<Access::READ>(walk_in_l2(segment), own_panels(sms));
    bool whole_chip = sms.size() == sm_count();
    std::string unit = whole_chip ? "gb_per_s" : "bytes_per_cycle";
    report(name + ".read." + unit, whole_chip ? read.gb_per_s : read.bytes_per_cycle);
    report(name + ".write." + unit, whole_chip ? write.gb_per_s : write.bytes_per_cycle);
  }
}

void measure_dram() {
  for (int segment : {32, 64, 128, 256, 1024, STEP_BYTES}) {
    Walk walk{DRAM_PANEL, segment};
    std::string name = format("dram.segment_%d", segment);
    report(name + ".write.gb_per_s", run<Access::WRITE>(walk, own_panels()).gb_per_s);
    report(name + ".copy.gb_per_s", run<Access::COPY>(walk, own_panels()).gb_per_s);
    report(name + ".read.gb_per_s", run<Access::READ>(walk, own_panels()).gb_per_s);
    if (SM >= 80 && segment < LINE)
      report(name + ".read_whole_lines.gb_per_s", run<Access::READ_WHOLE_LINES>(walk, own_panels()).gb_per_s);
  }
  for (int sms : {1, 8, 32, 64})
    if (sms < sm_count())
      report(format("dram.sms_%d.read.gb_per_s", sms),
             cold_gb_per_s<Access::READ>({DRAM_PANEL}, own_panels(first_sms(sms))));
}

// Padding makes segments straddle lines, and with 16 bytes sectors too.
void measure_misalignment(int segment, int padding) {
  Walk walk = walk_in_l2(segment);
  walk.padding = padding;
  std::string name = format(".segment_%d.padding_%d.read.", segment, padding);
  report("l2.one_sm" + name + "bytes_per_cycle", run<Access::READ>(walk, own_panels({0})).bytes_per_cycle);
  report("l2.all_sms" + name + "gb_per_s", run<Access::READ>(walk, own_panels()).gb_per_s);
}

// One pass over half of L2 or less, as an epilogue writes D.
void measure_first_writes(int segment) {
  Walk walk = walk_in_l2(segment);
  walk.passes = 1;
  std::string name = format("l2.all_sms.segment_%d.one_write", segment);
  report(name + ".cold.gb_per_s", cold_gb_per_s<Access::WRITE>(walk, own_panels()));
  report(name + ".warm.gb_per_s", run<Access::WRITE>(walk, own_panels()).gb_per_s);
}

// As a thin GEMM reads B: 64 rows an SM, a line of each in a step, and every step waits for its slowest line.
template <int DEPTH>
void measure_thin(int pitch) {
  constexpr int ROWS = 64, ROW_BYTES = 4 * KB;
  Walk walk{ROWS * ROW_BYTES, LINE, 1, ROWS * LINE / VECTOR, pitch - ROW_BYTES};
  report(format("dram.thin.pitch_%d.stages_%d.gb_per_s", pitch, DEPTH),
         cold_gb_per_s<Access::READ_IN_STEP, DEPTH>(walk, own_panels()));
}

// Bytes in flight over bandwidth is the latency under that load.
template <int DEPTH>
void measure_in_flight(int threads) {
  std::string name = format(".in_flight_%dkb.gb_per_s", DEPTH * threads * VECTOR / int(KB));
  Walk near = walk_in_l2(LINE), far{DRAM_PANEL, 1024, 1, threads};
  near.threads = std::min(near.threads, threads);
  if (near.threads == threads) {
    report("l2.one_sm" + name, run<Access::READ, DEPTH>(near, own_panels({0})).gb_per_s);
    report("l2.all_sms" + name, run<Access::READ, DEPTH>(near, own_panels()).gb_per_s);
  }
  report("dram" + name, run<Access::READ, DEPTH>(far, own_panels()).gb_per_s);
}

int main() {
  measure_l2("one_sm", {0});
  measure_l2("tpc", {0, 1});
  if (Groups gpcs = find_gpcs(); !gpcs.empty()) measure_l2("gpc", gpcs[0]);
  measure_l2("all_sms", first_sms());
  measure_dram();
  for (int segment : {64, LINE}) measure_first_writes(segment);
#if SM >= 80
  for (int segment : {64, LINE})
    for (int padding : {16, 32}) measure_misalignment(segment, padding);
  for (int pitch : {4096, 4096 + LINE, 8192, 28672})
    measure_thin<1>(pitch), measure_thin<2>(pitch), measure_thin<3>(pitch), measure_thin<5>(pitch);
  for (int threads : {128, 256, 512}) measure_in_flight<2>(threads);
  measure_in_flight<3>(512), measure_in_flight<4>(512), measure_in_flight<3>(1024), measure_in_flight<4>(1024);
#endif
}
