// The kernels of a small language model's step, in bf16 with 16-byte loads, and some of the maths library.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "check.h"

constexpr int TOKENS = 16, CHANNELS = 256;
using Bf16 = __nv_bfloat16;

struct alignas(16) Packed {
  Bf16 values[8];
  __device__ static Packed load(const Bf16* from) {
    int4 bits = __ldcs((const int4*)from);
    Packed packed;
    memcpy(&packed, &bits, sizeof bits);
    return packed;
  }
  __device__ void store(Bf16* to) const { __stcg((int4*)to, *(const int4*)this); }
};

__device__ float warp_sum(float x) {
  for (int step = 16; step; step /= 2) x += __shfl_xor_sync(~0u, x, step);
  return x;
}

__global__ void layer_norm(const Bf16* __restrict__ in, Bf16* __restrict__ out) {
  int at = (blockIdx.x * blockDim.y + threadIdx.y) * CHANNELS + 8 * threadIdx.x;
  Packed x = Packed::load(in + at);
  float sum = 0, squares = 0;
  for (float value : x.values) sum += value;
  float mean = warp_sum(sum) / CHANNELS;
  for (float value : x.values) squares += (value - mean) * (value - mean);
  float scale = rsqrtf(warp_sum(squares) / CHANNELS + 1e-5f);
  for (Bf16& value : x.values) value = (float(value) - mean) * scale;
  x.store(out + at);
}

__global__ void gelu(Bf16* values) {
  int at = 8 * (blockIdx.x * blockDim.x + threadIdx.x);
  Packed x = Packed::load(values + at);
  for (Bf16& value : x.values) {
    float v = value;
    value = 0.5f * v * (1 + tanhf(sqrtf(2 / M_PI) * (v + 0.044715f * v * v * v)));
  }
  x.store(values + at);
}

__global__ void __launch_bounds__(CHANNELS, 2) classify(const Bf16* logits, float* gradients, float* losses) {
  extern __shared__ float sums[];
  int at = blockIdx.x * CHANNELS + threadIdx.x;
  float weight = expf(logits[at]), sum = warp_sum(weight);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  float p = weight / warp_sum(threadIdx.x % 32 < CHANNELS / 32 ? sums[threadIdx.x % 32] : 0);
  gradients[at] = p - (threadIdx.x == blockIdx.x);
  if (threadIdx.x == blockIdx.x) losses[blockIdx.x] = -logf(p);
}

__global__ void adamw(float* weights, const float* gradients, float2* moments, int step) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float g = gradients[i], m = fmaf(0.9f, moments[i].x, 0.1f * g), v = fmaf(0.99f, moments[i].y, 0.01f * g * g);
  moments[i] = {m, v};
  weights[i] -= 0.01f * (m / (1 - powf(0.9f, step)) / (sqrtf(v / (1 - powf(0.99f, step))) + 1e-8f) + 0.1f * weights[i]);
}

__global__ void library(const float* x, double* out) {
  float v = x[threadIdx.x] * 40;
  double d = v;
  __half2 h = h2exp(__floats2half2_rn(v / 40, -v / 9));
  double results[] = {sinf(v * 1e6f), cos(d * 1e9), erff(v / 20), lgamma(d), atan2f(v, 3), cbrt(d), log1pf(v), pow(d, 1.7),
                      fmodf(v, 0.3f), __sinf(v), h.x * h.y, float(__nv_fp8_e4m3(v)), double((__int128(v * 1e9f) << 40) / 12345677),
                      normcdfinvf(v / 90), double(__vsadu4(__float_as_uint(v), 0x12345678)), j0f(v)};
  memcpy(out + 16 * threadIdx.x, results, sizeof results);
}

int main() {
  constexpr int N = TOKENS * CHANNELS;
  Bf16 *in = on_device(noise<Bf16>(N, 200, 0.02f)), *hidden;
  float *weights = on_device(noise<float>(N, 999, 0.002f)), *gradients, *losses;
  float2* moments = on_device(std::vector<float2>(N));
  double* results;
  CHECK(cudaMalloc(&hidden, 2 * N) || cudaMalloc(&gradients, 4 * N) || cudaMalloc(&losses, 4 * TOKENS) || cudaMalloc(&results, 8 * 1024));
  library<<<1, 64>>>(weights, results), show("library", results, 1024);
  for (int step = 1; step <= 2; step++) {
    layer_norm<<<TOKENS / 4, dim3(32, 4)>>>(in, hidden), show("layer norm", hidden, N);
    gelu<<<N / 8 / 128, 128>>>(hidden), show("gelu", hidden, N);
    classify<<<TOKENS, CHANNELS, CHANNELS / 8>>>(hidden, gradients, losses), show("losses", losses, TOKENS);
    adamw<<<N / 512, 512>>>(weights, gradients, moments, step), show("weights", weights, N);
    std::swap(in, hidden);
  }
}
