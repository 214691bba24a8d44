// Layers of neural networks, written by hand in CUDA.
#include <mma.h>

#include "../common.cuh"

__device__ float across_warp(float value, bool largest) {
  for (int step = 16; step; step /= 2) {
    float other = __shfl_xor_sync(~0u, value, step);
    value = largest ? fmaxf(value, other) : value + other;
  }
  return value;
}

__global__ void softmax(const float* in, float* out, int width) {
  int start = thread_number() / 32 * width, lane = threadIdx.x % 32;
  float most = -INFINITY, sum = 0;
  for (int i = lane; i < width; i += 32) most = fmaxf(most, in[start + i]);
  most = across_warp(most, true);
  for (int i = lane; i < width; i += 32) sum += __expf(in[start + i] - most);
  sum = across_warp(sum, false);
  for (int i = lane; i < width; i += 32) out[start + i] = __expf(in[start + i] - most) / sum;
}

__global__ void momentum(float4* weights, const float4* gradients, float4* speeds) {
  float4 w = weights[thread_number()], g = gradients[thread_number()], v = speeds[thread_number()];
  speeds[thread_number()] = v = {0.9f * v.x + g.x, 0.9f * v.y + g.y, 0.9f * v.z + g.z, 0.9f * v.w + g.w};
  weights[thread_number()] = {w.x - 0.1f * v.x, w.y - 0.1f * v.y, w.z - 0.1f * v.z, w.w - 0.1f * v.w};
}

__global__ void pool(const float* in, float* out, int side) {
  int i = thread_number(), half = side / 2;
  const float* corner = in + i / half * 2 * side + i % half * 2;
  out[i] = fmaxf(fmaxf(corner[0], corner[1]), fmaxf(corner[side], corner[side + 1]));
}

__global__ void convolve(const float* in, const float* weights, float* out, int channels, int side) {
  int x = threadIdx.x, y = blockIdx.x * blockDim.y + threadIdx.y, pitch = side + 2;
  float sum = 0;
  for (int c = 0; c < channels; c++)
    for (int tap = 0; tap < 9; tap++)
      sum += weights[(blockIdx.y * channels + c) * 9 + tap] * in[(c * pitch + y + tap / 3) * pitch + x + tap % 3];
  out[(blockIdx.y * side + y) * side + x] = fmaxf(sum, 0);
}

__global__ void tensor_linear(const half* a, const half* b, float* c, int n, int k) {
  using namespace nvcuda::wmma;
  __shared__ half left[64][40], right[64][40];
  int warp = threadIdx.x / 32;
  fragment<accumulator, 16, 16, 16, float> sums[4];
  for (auto& sum : sums) fill_fragment(sum, 0);
  for (int first = 0; first < k; first += 32) {
    for (int i = threadIdx.x; i < 256; i += 128) {
      *(int4*)&left[i / 4][i % 4 * 8] = *(const int4*)&a[(blockIdx.y * 64 + i / 4) * k + first + i % 4 * 8];
      *(int4*)&right[i / 4][i % 4 * 8] = *(const int4*)&b[(blockIdx.x * 64 + i / 4) * k + first + i % 4 * 8];
    }
    __syncthreads();
    for (int step = 0; step < 32; step += 16) {
      fragment<matrix_a, 16, 16, 16, half, row_major> rows;
      fragment<matrix_b, 16, 16, 16, half, col_major> columns;
      load_matrix_sync(rows, &left[warp * 16][step], 40);
      for (int j = 0; j < 4; j++) {
        load_matrix_sync(columns, &right[j * 16][step], 40);
        mma_sync(sums[j], rows, columns, sums[j]);
      }
    }
    __syncthreads();
  }
  for (int j = 0; j < 4; j++)
    store_matrix_sync(c + (blockIdx.y * 64 + warp * 16) * n + blockIdx.x * 64 + j * 16, sums[j], n, mem_row_major);
}

__global__ void four_bit_gemv(const unsigned* weights, const float* x, float* y, int words) {
  int row = thread_number() / 32;
  float sum = 0;
  for (int i = threadIdx.x % 32; i < words; i += 32) {
    unsigned word = weights[row * words + i];
    for (int j = 0; j < 8; j++) sum += (int(word >> 4 * j & 15) - 8) * x[j * words + i];
  }
  if (sum = across_warp(sum, false); threadIdx.x % 32 == 0) y[row] = sum;
}

__global__ void split_heads(const half* in, half* out, int tokens, int heads) {
  int token = blockIdx.x, head = threadIdx.y + blockIdx.y * blockDim.y;
  out[(head * tokens + token) * 64 + threadIdx.x] = in[(token * heads + head) * 64 + threadIdx.x];
}

__global__ void count_tokens(const int* experts, int* counts, int tokens) {
  __shared__ int own[64];
  if (threadIdx.x < 64) own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = thread_number(); i < tokens; i += gridDim.x * blockDim.x) atomicAdd(&own[experts[i]], 1);
  __syncthreads();
  if (threadIdx.x < 64) atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
}

int main() {
  float *a = reals(1 << 22), *b = reals(1 << 21), *c = zeros<float>(1 << 22);
  softmax<<<512, 128>>>(a, c, 700);
  momentum<<<1600, 256>>>((float4*)c, (float4*)a, (float4*)b);
  pool<<<3136, 256>>>(a, c, 112);
  convolve<<<dim3(8, 48), dim3(32, 4)>>>(a, b, c, 24, 32);
  tensor_linear<<<dim3(16, 16), 128>>>((half*)a, (half*)b, c, 1024, 768);
  four_bit_gemv<<<512, 256>>>((unsigned*)a, b, c, 384);
  split_heads<<<dim3(1024, 3), dim3(64, 8)>>>((half*)a, (half*)c, 1024, 24);
  count_tokens<<<200, 512>>>(indices(1 << 20, 64), zeros<int>(64), 1 << 20);
  return cudaDeviceSynchronize();
}
