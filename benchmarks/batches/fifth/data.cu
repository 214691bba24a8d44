// Signals, tables, strings and images.
#include "../common.cuh"

// Each row's spectrum times the conjugate of one filter's.
__global__ void correlate_spectra(const float2* spectra, const float2* filter, float2* out, int bins, float scale) {
  int bin = thread_number();
  if (bin >= bins) return;
  float2 a = spectra[blockIdx.y * bins + bin], b = filter[bin];
  out[blockIdx.y * bins + bin] = {(a.x * b.x + a.y * b.y) * scale, (a.y * b.x - a.x * b.y) * scale};
}

// A column of bit-packed codes, each of which names a value in a dictionary.
__global__ void decode_column(const unsigned* __restrict__ packed, const long long* __restrict__ dictionary,
                              long long* __restrict__ out, int rows, int bits) {
  int row = thread_number();
  if (row >= rows) return;
  size_t first = size_t(row) * bits;
  out[row] = dictionary[__funnelshift_r(packed[first / 32], packed[first / 32 + 1], first % 32) & (1 << bits) - 1];
}

// Sums by key in a table with open addressing, where zero marks an empty slot.
__global__ void group_by_hash(const int* keys, const float* values, int* slots, float* sums, int rows, unsigned mask) {
  int row = thread_number();
  if (row >= rows) return;
  int key = keys[row] + 1;
  unsigned hash = key * 0x9e3779b1u;
  hash = (hash ^ hash >> 15) * 0x85ebca6bu;
  for (unsigned slot = (hash ^ hash >> 13) & mask;; slot = (slot + 1) & mask) {
    int found = atomicCAS(&slots[slot], 0, key);
    if (found == 0 || found == key) {
      atomicAdd(&sums[slot], values[row]);
      return;
    }
  }
}

// A block counts its 2,048 keys by partition, reserves room in each of the 64, and then scatters them.
__global__ void partition_keys(const int* __restrict__ keys, int* sizes, int* __restrict__ out, int capacity) {
  __shared__ int counts[64], starts[64];
  if (threadIdx.x < 64) counts[threadIdx.x] = 0;
  __syncthreads();
  int own[8], ranks[8];
  for (int i = 0; i < 8; i++) {
    own[i] = keys[blockIdx.x * 2048 + i * 256 + threadIdx.x];
    ranks[i] = atomicAdd(&counts[own[i] & 63], 1);
  }
  __syncthreads();
  if (threadIdx.x < 64) starts[threadIdx.x] = atomicAdd(&sizes[threadIdx.x], counts[threadIdx.x]);
  __syncthreads();
  for (int i = 0; i < 8; i++) out[(own[i] & 63) * capacity + starts[own[i] & 63] + ranks[i]] = own[i];
}

// Each block adds up its share of the squared errors, and the last to finish adds up the shares.
__global__ void squared_error(const float4* a, const float4* b, volatile float* shares, unsigned* done, float* total,
                              int count) {
  __shared__ float sums[16];
  float sum = 0;
  for (int i = thread_number(); i < count; i += gridDim.x * blockDim.x) {
    float4 p = a[i], q = b[i], d = {p.x - q.x, p.y - q.y, p.z - q.z, p.w - q.w};
    sum += d.x * d.x + d.y * d.y + d.z * d.z + d.w * d.w;
  }
  auto over_warp = [](float value) {
    for (int step = 16; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
    return value;
  };
  sum = over_warp(sum);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  sum = over_warp(threadIdx.x < 16 ? sums[threadIdx.x] : 0);
  bool last = false;
  if (threadIdx.x == 0) {
    shares[blockIdx.x] = sum;
    __threadfence();
    last = atomicAdd(done, 1) == gridDim.x - 1;
  }
  if (!__shfl_sync(~0u, last, 0)) return;
  sum = 0;
  for (int i = threadIdx.x; i < gridDim.x; i += 32) sum += shares[i];
  sum = over_warp(sum);
  if (threadIdx.x == 0) *total = sum;
}

__global__ void parse_integers(const char* text, const int* starts, long long* out, bool* valid, int count) {
  int field = thread_number();
  if (field >= count) return;
  int i = starts[field], end = starts[field + 1];
  bool negative = text[i] == '-', good = true;
  long long value = 0;
  for (i += negative; i < end && good; i++) {
    good = text[i] >= '0' && text[i] <= '9';
    value = value * 10 + (text[i] - '0');
  }
  out[field] = negative ? -value : value, valid[field] = good;
}

// The second pass of a summed-area table.
__global__ void accumulate_columns(unsigned* table, int width, int height) {
  int x = thread_number();
  if (x >= width) return;
  table += blockIdx.y * width * height;
  unsigned sum = 0;
  for (int y = 0; y < height; y++) table[y * width + x] = sum += table[y * width + x];
}

// From a sensor's mosaic of red, green and blue to whole pixels.
__global__ void demosaic(const unsigned short* __restrict__ raw, uchar3* __restrict__ out, int width, int height) {
  int x = thread_number(), y = blockIdx.y * blockDim.y + threadIdx.y, i = y * width + x;
  if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
  int own = raw[i], beside = (raw[i - 1] + raw[i + 1]) / 2, upright = (raw[i - width] + raw[i + width]) / 2;
  int3 colour;
  if ((x ^ y) & 1) {
    colour = y & 1 ? int3{upright, own, beside} : int3{beside, own, upright};
  } else {
    int corners = (raw[i - width - 1] + raw[i - width + 1] + raw[i + width - 1] + raw[i + width + 1]) / 4;
    colour = y & 1 ? int3{corners, (beside + upright) / 2, own} : int3{own, (beside + upright) / 2, corners};
  }
  out[i] = make_uchar3(colour.x >> 4, colour.y >> 4, colour.z >> 4);
}

// A block transforms and quantises four neighbouring squares of 8 x 8 pixels.
__global__ void cosine_transform(const unsigned char* image, const float* basis, const float* steps, short* out,
                                 int width) {
  __shared__ float pixels[8][33], across[8][33], cosines[8][9];
  int x = threadIdx.x, y = threadIdx.y, i = (blockIdx.y * 8 + y) * width + thread_number();
  if (x < 8) cosines[y][x] = basis[y * 8 + x];
  pixels[y][x] = image[i] - 128;
  __syncthreads();
  float sum = 0;
  for (int n = 0; n < 8; n++) sum += pixels[y][x / 8 * 8 + n] * cosines[x % 8][n];
  across[y][x] = sum;
  __syncthreads();
  sum = 0;
  for (int n = 0; n < 8; n++) sum += across[n][x] * cosines[y][n];
  out[i] = __float2int_rn(sum / steps[y * 8 + x % 8]);
}

// A warp finds the nearest of many descriptors of 256 bits.
__global__ void match_descriptors(const uint4* __restrict__ queries, const uint4* __restrict__ known, int* matches,
                                  int count) {
  int query = thread_number() / 32, best = 1 << 30;
  uint4 low = queries[2 * query], high = queries[2 * query + 1];
  auto differ = [](uint4 a, uint4 b) {
    return __popc(a.x ^ b.x) + __popc(a.y ^ b.y) + __popc(a.z ^ b.z) + __popc(a.w ^ b.w);
  };
  for (int i = threadIdx.x % 32; i < count; i += 32)
    best = min(best, (differ(low, known[2 * i]) + differ(high, known[2 * i + 1])) << 16 | i);
  best = __reduce_min_sync(~0u, best);
  if (threadIdx.x % 32 == 0) matches[query] = best & 0xffff;
}

int main() {
  float *a = reals(12 << 20), *out = zeros<float>(1 << 23);
  unsigned* noise = made<unsigned>(1 << 21, [](size_t, uint32_t random) { return random; });
  correlate_spectra<<<dim3(17, 600), 256>>>((float2*)a, (float2*)a + (1 << 22), (float2*)out, 4097, 1.0f / 8192);
  decode_column<<<7813, 256>>>(noise, (long long*)a, (long long*)out, 2000000, 11);
  group_by_hash<<<1954, 256>>>(indices(500000, 100000), a, zeros<int>(1 << 18), zeros<float>(1 << 18), 500000, 262143);
  partition_keys<<<1024, 256>>>((int*)noise, zeros<int>(64), (int*)out, 40000);
  squared_error<<<528, 512>>>((float4*)a, (float4*)a + (3 << 19), out, zeros<unsigned>(1), out + 528, 1555200);
  int length = 0;
  int* starts = made<int>(400001, [&](size_t, uint32_t random) { return length += 1 + random % 12; });
  char* text = made<char>(length, [](size_t, uint32_t random) { return random % 200 ? '0' + random / 200 % 10 : '-'; });
  parse_integers<<<3125, 128>>>(text, starts, (long long*)out, zeros<bool>(400000), 400000);
  accumulate_columns<<<dim3(3, 16), 128>>>((unsigned*)indices(16 * 320 * 240, 1 << 16), 320, 240);
  auto* raw = made<unsigned short>(1920 * 1080, [](size_t, uint32_t random) { return random % 4096; });
  demosaic<<<dim3(60, 135), dim3(32, 8)>>>(raw, (uchar3*)out, 1920, 1080);
  float* basis = made<float>(64, [](size_t i, uint32_t) { return cosf((i % 8 + 0.5f) * (i / 8) * 0.3926991f) / 2; });
  float* steps = made<float>(64, [](size_t i, uint32_t) { return 10 + 6 * (i / 8 + i % 8); });
  cosine_transform<<<dim3(40, 90), dim3(32, 8)>>>((unsigned char*)noise, basis, steps, (short*)out, 1280);
  match_descriptors<<<188, 256>>>((uint4*)noise, (uint4*)noise + 4096, (int*)out, 2000);
  return cudaDeviceSynchronize();
}
