// Copies, reductions, scans, sorting, strings and images.
#include "../common.cuh"

__global__ void narrow_to_half(const float4* __restrict__ in, uint4* __restrict__ out, float scale, int count) {
  int i = thread_number();
  if (i >= count) return;
  float4 a = in[2 * i], b = in[2 * i + 1];
  auto pair = [=](float low, float high) { return __floats2half2_rn(low * scale, high * scale); };
  __align__(16) half2 pairs[] = {pair(a.x, a.y), pair(a.z, a.w), pair(b.x, b.y), pair(b.z, b.w)};
  out[i] = *(uint4*)pairs;
}

// A query over a table's columns, summed by a tree in shared memory.
__global__ void filtered_revenue(const int* days, const float* discounts, const float* prices, double* total,
                                 int rows) {
  __shared__ double sums[256];
  double sum = 0;
  for (int i = thread_number(); i < rows; i += gridDim.x * blockDim.x)
    if (days[i] >= 730 && days[i] < 1095 && discounts[i] > 0.4f) sum += double(prices[i]) * discounts[i];
  sums[threadIdx.x] = sum;
  for (int step = 128; step; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];
  }
  if (threadIdx.x == 0) atomicAdd(total, sums[0]);
}

// The keys are sorted. A warp scans each run, and the run's last lane adds it to its total.
__global__ void sum_by_key(const int* keys, const float* values, float* totals) {
  int key = keys[thread_number()], lane = threadIdx.x % 32;
  float sum = values[thread_number()];
  for (int step = 1; step < 32; step *= 2) {
    float before = __shfl_up_sync(~0u, sum, step);
    if (__shfl_up_sync(~0u, key, step) == key && lane >= step) sum += before;
  }
  if (__shfl_down_sync(~0u, key, 1) != key || lane == 31) atomicAdd(&totals[key], sum);
}

// Generalised advantage estimation: each thread scans one environment's rewards backwards.
__global__ void advantages(const float* __restrict__ rewards, const float* __restrict__ values, float* __restrict__ out,
                           int steps) {
  int count = gridDim.x * blockDim.x;
  float advantage = 0, later = 0;
  for (int step = steps - 1; step >= 0; step--) {
    int i = step * count + thread_number();
    out[i] = advantage = rewards[i] + 0.99f * later - values[i] + 0.94f * advantage;
    later = values[i];
  }
}

// Each thread keeps the eight smallest of its distances in order, by insertion.
__global__ void smallest_eight(const float* distances, float* out, int candidates) {
  int count = gridDim.x * blockDim.x;
  float best[8];
  for (float& slot : best) slot = INFINITY;
  for (int n = 0; n < candidates; n++) {
    float distance = distances[n * count + thread_number()];
    if (distance >= best[7]) continue;
    int place = 7;
    for (; place && best[place - 1] > distance; place--) best[place] = best[place - 1];
    best[place] = distance;
  }
  for (int i = 0; i < 8; i++) out[i * count + thread_number()] = best[i];
}

// A merge sort of each block's 512 keys, in which each key finds its rank in the neighbouring run.
__global__ void rank_merge_sort(const int* in, int* out) {
  __shared__ int keys[512];
  int key = keys[threadIdx.x] = in[thread_number()];
  for (int run = 1; run < 512; run *= 2) {
    __syncthreads();
    key = keys[threadIdx.x];
    int other = (threadIdx.x ^ run) & -run, later = (threadIdx.x & run) != 0, rank = 0;
    for (int step = run; step; step /= 2)
      if (rank + step <= run && keys[other + rank + step - 1] < key + later) rank += step;
    __syncthreads();
    keys[(threadIdx.x & -2 * run) + (threadIdx.x & run - 1) + rank] = key;
  }
  __syncthreads();
  out[thread_number()] = keys[threadIdx.x];
}

// The histogram of pairs of grey levels by which two images are registered.
__global__ void joint_histogram(const uchar4* fixed, const uchar4* moving, unsigned* bins) {
  uchar4 a = fixed[thread_number()], b = moving[thread_number()];
  atomicAdd(&bins[a.x * 256 + b.x], 1), atomicAdd(&bins[a.y * 256 + b.y], 1);
  atomicAdd(&bins[a.z * 256 + b.z], 1), atomicAdd(&bins[a.w * 256 + b.w], 1);
}

// Each thread runs an automaton over its own piece of a text.
__global__ void count_matches(const uint4* text, const unsigned char* moves, int* matches, int vectors) {
  __shared__ unsigned char table[32 * 256];
  for (int i = threadIdx.x; i < 512; i += blockDim.x) ((uint4*)table)[i] = ((const uint4*)moves)[i];
  __syncthreads();
  int state = 0, found = 0;
  for (int i = 0; i < vectors; i++) {
    uint4 v = text[thread_number() * vectors + i];
    for (unsigned word : {v.x, v.y, v.z, v.w})
      for (int shift = 0; shift < 32; shift += 8) {
        state = table[state * 256 + (word >> shift & 255)];
        found += state == 31;
      }
  }
  matches[thread_number()] = found;
}

__global__ void bilateral(const float* in, float* out, int pitch, int radius) {
  int i = (blockIdx.y * blockDim.y + threadIdx.y + radius) * pitch + thread_number() + radius;
  float centre = in[i], sum = 0, total = 0;
  for (int y = -radius; y <= radius; y++)
    for (int x = -radius; x <= radius; x++) {
      float value = in[i + y * pitch + x];
      float weight = __expf(-0.1f * (x * x + y * y) - 2 * (value - centre) * (value - centre));
      sum += weight * value, total += weight;
    }
  out[i] = sum / total;
}

// Each thread converts two by two pixels, which share their colour.
__global__ void nv12_to_rgba(const uchar2* luma, const uchar2* chroma, uchar4* out, int pairs, int height) {
  int x = thread_number(), y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= pairs || 2 * y >= height) return;
  uchar2 colour = chroma[y * pairs + x];
  float u = colour.x - 128, v = colour.y - 128;
  auto byte = [](float value) { return (unsigned char)fminf(fmaxf(value, 0), 255); };
  auto pixel = [&](float grey) {
    return uchar4{byte(grey + 1.402f * v), byte(grey - 0.344f * u - 0.714f * v), byte(grey + 1.772f * u), 255};
  };
  for (int row = 2 * y; row < 2 * y + 2; row++) {
    uchar2 greys = luma[row * pairs + x];
    out[2 * (row * pairs + x)] = pixel(greys.x), out[2 * (row * pairs + x) + 1] = pixel(greys.y);
  }
}

int main() {
  float *a = reals(12 << 20), *b = reals(1 << 22), *out = zeros<float>(6 << 20);
  unsigned* noise = made<unsigned>(1 << 21, [](size_t, uint32_t random) { return random; });
  narrow_to_half<<<5860, 256>>>((float4*)a, (uint4*)out, 0.5f, 1500000);
  narrow_to_half<<<1024, 128>>>((float4*)a, (uint4*)out, 0.5f, 1 << 17);
  filtered_revenue<<<792, 256>>>(indices(3000000, 2555), a, b, zeros<double>(1), 3000000);
  int* keys = made<int>(3 << 19, [last = 0](size_t, uint32_t random) mutable { return last += random % 20 == 0; });
  sum_by_key<<<6144, 256>>>(keys, a, zeros<float>(3 << 19));
  advantages<<<32, 128>>>(a, b, out, 400);
  smallest_eight<<<96, 64>>>(a, out, 160);
  rank_merge_sort<<<300, 512>>>(indices(300 * 512, 1 << 30), (int*)out);
  joint_histogram<<<1024, 256>>>((uchar4*)noise, (uchar4*)noise + (1 << 20), zeros<unsigned>(1 << 16));
  auto* moves = made<unsigned char>(32 * 256, [](size_t, uint32_t random) { return random % 4 ? 0 : random / 4 % 32; });
  count_matches<<<128, 128>>>((uint4*)noise, moves, (int*)out, 32);
  bilateral<<<dim3(24, 16), dim3(16, 16)>>>(a, out, 400, 3);
  nv12_to_rgba<<<dim3(40, 90), dim3(32, 8)>>>((uchar2*)noise, (uchar2*)noise + (1 << 21), (uchar4*)out, 1280, 1440);
  return cudaDeviceSynchronize();
}
