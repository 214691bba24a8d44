// The operators that people write by hand for neural networks.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "../common.cuh"

namespace cg = cooperative_groups;

// It removes the loss scale from gradients, and raises a flag if one has overflowed.
__global__ void unscale_gradients(float* grads, const float* inverse_scale, int* overflowed, size_t count) {
  for (size_t i = thread_number(); i < count; i += size_t(gridDim.x) * blockDim.x) {
    float grad = grads[i];
    if (!isfinite(grad)) *overflowed = 1;
    grads[i] = grad * *inverse_scale;
  }
}

__global__ void layer_norm_by_warp(const float* __restrict__ in, const float* __restrict__ gain,
                                   const float* __restrict__ bias, float* __restrict__ out, int rows, int width) {
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  int row = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank();
  if (row >= rows) return;
  in += row * width, out += row * width;
  float sum = 0, squares = 0;
  for (int i = warp.thread_rank(); i < width; i += 32) sum += in[i];
  float mean = cg::reduce(warp, sum, cg::plus<float>()) / width;
  for (int i = warp.thread_rank(); i < width; i += 32) squares += (in[i] - mean) * (in[i] - mean);
  float inverse = rsqrtf(cg::reduce(warp, squares, cg::plus<float>()) / width + 1e-5f);
  for (int i = warp.thread_rank(); i < width; i += 32) out[i] = (in[i] - mean) * inverse * gain[i] + bias[i];
}

__global__ void image_to_columns(const float* image, float* columns, int count, int side, int taps, int padding) {
  int i = thread_number();
  if (i >= count) return;
  int x = i % side, y = i / side % side, channel = i / side / side;
  columns += (channel * taps * taps * side + y) * side + x;
  for (int down = y - padding; down < y - padding + taps; down++)
    for (int across = x - padding; across < x - padding + taps; across++) {
      bool inside = down >= 0 && down < side && across >= 0 && across < side;
      *columns = inside ? image[(channel * side + down) * side + across] : 0;
      columns += side * side;
    }
}

// Channels are innermost, and a thread has two of them.
__global__ void depthwise_relu6(const half2* __restrict__ in, const half2* __restrict__ weights,
                                half2* __restrict__ out, int side, int pairs) {
  int pair = threadIdx.x, x = blockIdx.x * blockDim.y + threadIdx.y, y = blockIdx.y, top = blockIdx.z * side;
  half2 zero = __float2half2_rn(0), sum = zero;
#pragma unroll
  for (int tap = 0; tap < 9; tap++) {
    int down = y + tap / 3 - 1, across = x + tap % 3 - 1;
    if (down >= 0 && down < side && across >= 0 && across < side)
      sum = __hfma2(in[((top + down) * side + across) * pairs + pair], weights[tap * pairs + pair], sum);
  }
  out[((top + y) * side + x) * pairs + pair] = __hmin2(__hmax2(sum, zero), __float2half2_rn(6));
}

// Each of a region's 7 x 7 bins is the mean of four interpolated samples.
__global__ void align_regions(const float* features, const float4* boxes, float* out, int count, int channels,
                              int side) {
  int i = thread_number();
  if (i >= count) return;
  float4 box = boxes[i / 49 / channels];
  const float* plane = features + i / 49 % channels * side * side;
  float width = (box.z - box.x) / 7, height = (box.w - box.y) / 7, sum = 0;
  for (int sample = 0; sample < 4; sample++) {
    float x = fminf(box.x + (i % 7 + 0.25f + 0.5f * (sample % 2)) * width, side - 1.001f);
    float y = fminf(box.y + (i / 7 % 7 + 0.25f + 0.5f * (sample / 2)) * height, side - 1.001f);
    const float* corner = plane + int(y) * side + int(x);
    float u = x - int(x), v = y - int(y);
    sum += (1 - v) * ((1 - u) * corner[0] + u * corner[1]) + v * ((1 - u) * corner[side] + u * corner[side + 1]);
  }
  out[i] = sum / 4;
}

__device__ float area(float4 box) { return fmaxf(box.z - box.x, 0) * fmaxf(box.w - box.y, 0); }

// For non-maximum suppression: a bit for each later box that a box overlaps too much.
__global__ void mark_overlaps(const float4* boxes, unsigned long long* masks, int count, float threshold) {
  if (blockIdx.y > blockIdx.x) return;
  __shared__ float4 others[64];
  int size = min(count - blockIdx.x * 64, 64), row = blockIdx.y * 64 + threadIdx.x;
  if (threadIdx.x < size) others[threadIdx.x] = boxes[thread_number()];
  __syncthreads();
  if (row >= count) return;
  float4 a = boxes[row];
  unsigned long long mask = 0;
  for (int i = blockIdx.x == blockIdx.y ? threadIdx.x + 1 : 0; i < size; i++) {
    float4 b = others[i];
    float common = area({fmaxf(a.x, b.x), fmaxf(a.y, b.y), fminf(a.z, b.z), fminf(a.w, b.w)});
    if (common / (area(a) + area(b) - common) > threshold) mask |= 1ull << i;
  }
  masks[row * gridDim.x + blockIdx.x] = mask;
}

struct Quantised {
  float scale;
  int codes[8];  // 32 bytes
};

// A warp takes a row, and four lanes take each group of 32 weights.
__global__ void eight_bit_gemv(const Quantised* __restrict__ weights, const Quantised* __restrict__ x,
                               float* __restrict__ y, int groups) {
  int row = blockIdx.x * blockDim.y + threadIdx.y, word = threadIdx.x % 4 * 2;
  float sum = 0;
  for (int group = threadIdx.x / 4; group < groups; group += 8) {
    const Quantised &a = weights[row * groups + group], &b = x[group];
    sum += a.scale * b.scale * __dp4a(a.codes[word], b.codes[word], __dp4a(a.codes[word + 1], b.codes[word + 1], 0));
  }
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (threadIdx.x == 0) y[row] = sum;
}

// Sixteen threads average a bag's rows, of 64 values each.
__global__ void embedding_bags(const float4* __restrict__ table, const int* __restrict__ starts,
                               const int* __restrict__ rows, float4* __restrict__ out) {
  int bag = thread_number() / 16, first = starts[bag], end = starts[bag + 1];
  float4 sum = {};
  for (int i = first; i < end; i++) {
    float4 v = table[size_t(rows[i]) * 16 + threadIdx.x % 16];
    sum.x += v.x, sum.y += v.y, sum.z += v.z, sum.w += v.w;
  }
  float share = 1.0f / max(end - first, 1);
  out[thread_number()] = {sum.x * share, sum.y * share, sum.z * share, sum.w * share};
}

__global__ void dense_layer(const float* a, const float* b, const float* bias, float* c, int m, int n, int k) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int first = 0; first < k; first += 16) {
    left[y][x] = row < m && first + x < k ? a[row * k + first + x] : 0;
    right[y][x] = column < n && first + y < k ? b[(first + y) * n + column] : 0;
    __syncthreads();
    for (int i = 0; i < 16; i++) sum += left[y][i] * right[i][x];
    __syncthreads();
  }
  if (row < m && column < n) c[row * n + column] = fmaxf(sum + bias[column], 0);
}

__device__ void load_matrices(unsigned (&to)[4], const uint4* from) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(unsigned(__cvta_generic_to_shared(from)))
               : "memory");
}

__device__ void multiply_add(float4& d, const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Swizzled tiles of 64 x 64 x 64, and 32 x 32 for each of four warps. A row of A or B is `vectors` times eight halves.
__global__ void __launch_bounds__(128) mma_swizzled(const uint4* __restrict__ a, const uint4* __restrict__ b,
                                                    half2* __restrict__ c, int n, int vectors) {
  __shared__ uint4 left[64][8], right[64][8];
  int lane = threadIdx.x % 32, top = threadIdx.x / 64 * 32, side = threadIdx.x / 32 % 2 * 32;
  float4 sums[2][4] = {};
  for (int first = 0; first < vectors; first += 8) {
#pragma unroll
    for (int pass = 0; pass < 4; pass++) {
      int row = pass * 16 + threadIdx.x / 8, column = threadIdx.x % 8;
      left[row][column ^ row % 8] = a[(blockIdx.y * 64 + row) * vectors + first + column];
      right[row][column ^ row % 8] = b[(blockIdx.x * 64 + row) * vectors + first + column];
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < 4; step++) {
      unsigned rows[2][4], columns[2][4];
      int column = (2 * step + lane / 16) ^ lane % 8;
      for (int i = 0; i < 2; i++) {
        load_matrices(rows[i], &left[top + i * 16 + lane % 16][column]);
        load_matrices(columns[i], &right[side + i * 16 + lane % 16][column]);
      }
      for (int i = 0; i < 2; i++)
        for (int j = 0; j < 4; j++) multiply_add(sums[i][j], rows[i], columns[j / 2][j % 2], columns[j / 2][j % 2 + 2]);
    }
    __syncthreads();
  }
  c += ((blockIdx.y * 64 + top + lane / 4) * n + blockIdx.x * 64 + side) / 2 + lane % 4;
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 4; j++) {
      c[i * 8 * n + j * 4] = __floats2half2_rn(sums[i][j].x, sums[i][j].y);
      c[(i * 8 + 4) * n + j * 4] = __floats2half2_rn(sums[i][j].z, sums[i][j].w);
    }
}

int main() {
  float *a = reals(1 << 23), *b = reals(1 << 20), *out = zeros<float>(1 << 23);
  half* halves = made<half>(1 << 22, [](size_t, uint32_t random) { return random / 2147483648.0f - 1; });
  unscale_gradients<<<1056, 256>>>(reals(4718592), b, zeros<int>(1), 4718592);
  layer_norm_by_warp<<<1024, 128>>>(a, b, b + 768, out, 4096, 768);
  image_to_columns<<<588, 512>>>(a, out, 96 * 56 * 56, 56, 3, 1);
  depthwise_relu6<<<dim3(14, 28, 12), dim3(96, 2)>>>((half2*)halves, (half2*)halves + (1 << 20), (half2*)out, 28, 96);
  float4* boxes = made<float4>(3000, [](size_t, uint32_t random) {
    float x = (random & 255) * 0.25f, y = (random >> 8 & 255) * 0.25f;
    return float4{x, y, x + 4 + (random >> 16 & 255) * 0.125f, y + 4 + (random >> 24) * 0.125f};
  });
  align_regions<<<784, 512>>>(a, boxes, out, 64 * 128 * 49, 128, 100);
  mark_overlaps<<<dim3(32, 32), 64>>>(boxes, (unsigned long long*)out, 2000, 0.5f);
  auto* weights = made<Quantised>(4097 * 128, [](size_t, uint32_t random) {
    Quantised group = {0.01f};
    for (int& word : group.codes) word = random *= 2654435761u;
    return group;
  });
  eight_bit_gemv<<<1024, dim3(32, 4)>>>(weights, weights + 4096 * 128, out, 128);
  int entries = 0;
  int* starts = made<int>(8193, [&](size_t, uint32_t random) { return entries += 1 + random % 30; });
  embedding_bags<<<512, 256>>>((float4*)a, starts, indices(entries, 130000), (float4*)out);
  dense_layer<<<dim3(19, 8), dim3(16, 16)>>>(a, b, b, out, 128, 300, 784);
  mma_swizzled<<<dim3(20, 16), 128>>>((uint4*)halves, (uint4*)halves + (1 << 18), (half2*)out, 1280, 128);
  return cudaDeviceSynchronize();
}
