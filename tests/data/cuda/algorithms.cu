// Thrust's and CUB's algorithms, on enough items for several blocks.
#include <thrust/binary_search.h>
#include <thrust/copy.h>
#include <thrust/count.h>
#include <thrust/device_vector.h>
#include <thrust/extrema.h>
#include <thrust/find.h>
#include <thrust/merge.h>
#include <thrust/partition.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/set_operations.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

#include <cub/cub.cuh>

#include "check.h"

constexpr int N = 20000;
using Ints = thrust::device_vector<int>;

struct Odd {
  __device__ bool operator()(int x) const { return x & 1; }
};
struct ByLastDigit {
  __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; }
};

int* raw(Ints& values) { return values.data().get(); }

template <class Algorithm> void with_storage(Algorithm algorithm) {
  void* storage = nullptr;
  size_t bytes;
  CHECK(algorithm(storage, bytes) || cudaMalloc(&storage, bytes) || algorithm(storage, bytes) || cudaFree(storage));
}
#define CUB(algorithm, ...) with_storage([&](void* storage, size_t& bytes) { return cub::algorithm(storage, bytes, __VA_ARGS__); })

int main() {
  Ints input = noise<int>(N, 5000), keys = input, values(N), a(2 * N), b(N);
  thrust::sequence(values.begin(), values.end());
  thrust::sort_by_key(keys.begin(), keys.end(), values.begin());
  show("radix sort", raw(values), N);
  thrust::stable_sort(values.begin(), values.end(), ByLastDigit());
  show("merge sort", raw(values), N);
  show("reduce by key", raw(b), thrust::reduce_by_key(keys.begin(), keys.end(), values.begin(), a.begin(), b.begin()).second - b.begin());
  thrust::inclusive_scan_by_key(keys.begin(), keys.end(), values.begin(), b.begin());
  show("scan by key", raw(b), N);
  show("copy if", raw(a), thrust::copy_if(input.begin(), input.end(), a.begin(), Odd()) - a.begin());
  show("unique", raw(a), thrust::unique_copy(keys.begin(), keys.end(), a.begin()) - a.begin());
  thrust::stable_partition(values.begin(), values.end(), Odd());
  show("partition", raw(values), N);
  thrust::lower_bound(keys.begin(), keys.end(), input.begin(), input.end(), b.begin());
  show("lower bound", raw(b), N);
  thrust::sequence(b.begin(), b.end(), 0, 3);
  thrust::merge(keys.begin(), keys.end(), b.begin(), b.end(), a.begin());
  show("merge", raw(a), 2 * N);
  show("intersection", raw(a), thrust::set_intersection(keys.begin(), keys.end(), b.begin(), b.end(), a.begin()) - a.begin());
  printf("greatest at %d\n", int(thrust::max_element(input.begin(), input.end()) - input.begin()));
  printf("%d odd\n", int(thrust::count_if(input.begin(), input.end(), Odd())));
  printf("first 77 at %d\n", int(thrust::find(input.begin(), input.end(), 77) - input.begin()));

  Ints offsets = std::vector<int>{0, 3, 3, 100, 900, 8000, N}, count(1);
  CUB(DeviceHistogram::HistogramEven, raw(input), raw(a), 65, 0, 5000, N);
  show("histogram", raw(a), 64);
  CUB(DeviceRunLengthEncode::Encode, raw(keys), raw(a), raw(b), raw(count), N);
  show("runs", raw(b), count[0]);
  CUB(DeviceSegmentedReduce::Sum, raw(input), raw(a), 6, raw(offsets), raw(offsets) + 1);
  show("segmented sums", raw(a), 6);
  CUB(DeviceSegmentedRadixSort::SortKeys, raw(input), raw(a), N, 6, raw(offsets), raw(offsets) + 1);
  show("segmented sort", raw(a), N);
  CUB(DeviceRadixSort::SortKeysDescending, raw(input), raw(a), 500);
  show("small sort", raw(a), 500);
}
