// Summarising samples, and printing one `name value` line for each measurement, the value in JSON.
#pragma once

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

template <class... Args>
std::string format(const char* pattern, Args... args) {
  char text[256];
  std::snprintf(text, sizeof text, pattern, args...);
  return text;
}

// Whole numbers in full, and others to five digits.
inline std::string number(double value) { return format(value == (long long)value ? "%.0f" : "%.5g", value); }

inline void report(const std::string& name, double value) {
  std::printf("%s %s\n", name.c_str(), number(value).c_str());
}

template <class T>
void report(const std::string& name, const std::vector<T>& values) {
  std::printf("%s [", name.c_str());
  for (size_t i = 0; i < values.size(); i++) std::printf(i ? ", %s" : "%s", number(values[i]).c_str());
  std::printf("]\n");
}

template <class T>
T quantile(std::vector<T> values, double share) {
  std::sort(values.begin(), values.end());
  return values[size_t(share * (values.size() - 1) + 0.5)];
}

template <class T>
double median(const std::vector<T>& values) { return quantile(values, 0.5); }

template <class Measure>
double median_of(int tries, Measure measure) {
  std::vector<double> values;
  for (int i = 0; i < tries; i++) values.push_back(measure());
  return median(values);
}

template <class T>
double mean(const std::vector<T>& values) { return std::accumulate(values.begin(), values.end(), 0.0) / values.size(); }
