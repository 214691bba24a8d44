// Operators of neural networks, with shuffles, packed halves, asynchronous copies and tensor cores.
#include <cuda_fp8.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include "../common.cuh"

namespace wmma = nvcuda::wmma;

struct alignas(16) Halves {
  half2 pairs[4];
};

__device__ float warp_sum(float value) {
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

// A block adds a row to the residual stream and normalises it, eight halves to a thread.
__global__ void residual_rms_norm(Halves* x, Halves* residual, const Halves* __restrict__ gain) {
  __shared__ float partial[32];
  Halves v = x[thread_number()], r = residual[thread_number()], g = gain[threadIdx.x];
  float squares = 0;
  for (int i = 0; i < 4; i++) {
    float2 sum = __half22float2(r.pairs[i] += v.pairs[i]);
    squares += sum.x * sum.x + sum.y * sum.y;
  }
  residual[thread_number()] = r;
  squares = warp_sum(squares);
  int lane = threadIdx.x % 32;
  if (lane == 0) partial[threadIdx.x / 32] = squares;
  __syncthreads();
  squares = warp_sum(lane < blockDim.x / 32 ? partial[lane] : 0);
  half2 scale = __float2half2_rn(rsqrtf(squares / (8 * blockDim.x) + 1e-6f));
  for (int i = 0; i < 4; i++) v.pairs[i] = r.pairs[i] * scale * g.pairs[i];
  x[thread_number()] = v;
}

// A warp takes a row of FP8 weights, and multiplies it by a vector of halves.
__global__ void fp8_gemv(const uint2* __restrict__ weights, const Halves* __restrict__ x,
                         const float* __restrict__ scales, half* __restrict__ y, int vectors) {
  int row = thread_number() / 32, lane = threadIdx.x % 32;
  float sum = 0;
#pragma unroll 4
  for (int i = lane; i < vectors; i += 32) {
    uint2 codes = weights[row * vectors + i];
    Halves v = x[i];
    half2 part = __float2half2_rn(0);
    for (int j = 0; j < 4; j++) {
      half2 weight = __nv_cvt_fp8x2_to_halfraw2((j < 2 ? codes.x : codes.y) >> j % 2 * 16, __NV_E4M3);
      part = __hfma2(weight, v.pairs[j], part);
    }
    sum += __low2float(part) + __high2float(part);
  }
  sum = warp_sum(sum);
  if (lane == 0) y[row] = sum * scales[row];
}

// A warp picks a token's best experts out of 64, by the sigmoids of their logits.
__global__ void pick_experts(const float2* logits, int* experts, float* weights, int picks) {
  int token = thread_number() / 32, lane = threadIdx.x % 32;
  float2 logit = logits[thread_number()];
  float even = 1 / (1 + __expf(-logit.x)), odd = 1 / (1 + __expf(-logit.y)), total = 0, mine = 0;
  for (int pick = 0; pick < picks; pick++) {
    float best = fmaxf(even, odd);
    int expert = 2 * lane + (odd > even);
    for (int step = 16; step; step /= 2) {
      float score = __shfl_xor_sync(~0u, best, step);
      int other = __shfl_xor_sync(~0u, expert, step);
      if (score > best || (score == best && other < expert)) best = score, expert = other;
    }
    if (expert / 2 == lane) (expert % 2 ? odd : even) = -1;
    if (lane == pick) mine = best, experts[token * picks + pick] = expert;
    total += best;
  }
  if (lane < picks) weights[token * picks + lane] = mine / total;
}

// A multiresolution hash encoding: two features, interpolated from a cell's eight corners at each level.
__global__ void encode_positions(const float3* __restrict__ positions, const half2* __restrict__ tables,
                                 half2* __restrict__ out, int count, unsigned entries) {
  int i = thread_number(), level = blockIdx.y;
  float3 p = positions[i];
  float scale = 8 * exp2f(level * 0.6f), at[] = {(p.x + 1) * scale, (p.y + 1) * scale, (p.z + 1) * scale};
  const unsigned primes[] = {1, 2654435761u, 805459861};
  half2 sum = __float2half2_rn(0);
  for (int corner = 0; corner < 8; corner++) {
    unsigned hash = 0;
    float weight = 1;
    for (int axis = 0; axis < 3; axis++) {
      float cell = floorf(at[axis]), fraction = at[axis] - cell;
      hash ^= (unsigned(cell) + (corner >> axis & 1)) * primes[axis];
      weight *= corner >> axis & 1 ? fraction : 1 - fraction;
    }
    sum = __hfma2(__float2half2_rn(weight), tables[level * entries + (hash & (entries - 1))], sum);
  }
  out[level * count + i] = sum;
}

// Winograd's F(2 x 2, 3 x 3) transform of the input. Channels are innermost, and a thread has two of them.
__global__ void winograd_input(const half2* __restrict__ in, half2* __restrict__ out, int side) {
  int pairs = blockDim.x, tiles = gridDim.x * gridDim.y * gridDim.z;
  int tile = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  half2 d[4][4];
  for (int i = 0; i < 16; i++) {
    int y = 2 * blockIdx.y + i / 4 - 1, x = 2 * blockIdx.x + i % 4 - 1;
    bool inside = y >= 0 && y < side && x >= 0 && x < side;
    d[i / 4][i % 4] = inside ? in[((blockIdx.z * side + y) * side + x) * pairs + threadIdx.x] : __float2half2_rn(0);
  }
  auto transform = [](half2& a, half2& b, half2& c, half2& e) {
    half2 second = b;
    a -= c, e = b - e, b += c, c -= second;
  };
  for (int i = 0; i < 4; i++) transform(d[0][i], d[1][i], d[2][i], d[3][i]);
  for (int i = 0; i < 4; i++) transform(d[i][0], d[i][1], d[i][2], d[i][3]);
  for (int i = 0; i < 16; i++) out[(i * tiles + tile) * pairs + threadIdx.x] = d[i / 4][i % 4];
}

// RWKV's recurrence: a block has a head, and a thread has one column of its 64 x 64 state.
__global__ void __launch_bounds__(64) mix_time(const float* r, const float* k, const float* v, const float* w,
                                               float* y, int steps) {
  __shared__ float receptance[64], key[64], decay[64];
  float state[64] = {};
  for (int step = 0, i = blockIdx.x * steps * 64 + threadIdx.x; step < steps; step++, i += 64) {
    __syncthreads();
    receptance[threadIdx.x] = r[i], key[threadIdx.x] = k[i], decay[threadIdx.x] = __expf(-__expf(w[i]));
    __syncthreads();
    float value = v[i], sum = 0;
#pragma unroll
    for (int j = 0; j < 64; j++) {
      state[j] = state[j] * decay[j] + key[j] * value;
      sum += receptance[j] * state[j];
    }
    y[i] = sum;
  }
}

// A perceptron of width 64, whose activations stay in shared memory. Each of four warps has 16 rows.
__global__ void fused_perceptron(const uint4* in, const half* weights, half* out, int layers) {
  __shared__ __align__(32) half activations[64][72];
  for (int i = threadIdx.x; i < 512; i += 128) *(uint4*)&activations[i / 8][i % 8 * 8] = in[blockIdx.x * 512 + i];
  __syncthreads();
  int top = threadIdx.x / 32 * 16;
  for (int layer = 0; layer < layers; layer++, weights += 64 * 64) {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a[4];
    for (int k = 0; k < 4; k++) wmma::load_matrix_sync(a[k], &activations[top][k * 16], 72);
    __syncwarp();
    for (int n = 0; n < 64; n += 16) {
      wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
      wmma::fragment<wmma::accumulator, 16, 16, 16, half> sum;
      wmma::fill_fragment(sum, 0);
      for (int k = 0; k < 4; k++) {
        wmma::load_matrix_sync(b, weights + n * 64 + k * 16, 64);
        wmma::mma_sync(sum, a[k], b, sum);
      }
      for (int i = 0; i < sum.num_elements; i++) sum.x[i] = __hmax(sum.x[i], 0);
      if (layer + 1 < layers) wmma::store_matrix_sync(&activations[top][n], sum, 72, wmma::mem_row_major);
      else wmma::store_matrix_sync(out + (blockIdx.x * 64 + top) * 64 + n, sum, 64, wmma::mem_row_major);
    }
    __syncwarp();
  }
}

// A batch of TF32 products of 64 x 64 matrices, one to a block of four warps.
__global__ void batched_tf32(const float4* a, const float4* b, float* c) {
  __shared__ __align__(32) float left[64][68], right[64][68];
  for (int i = threadIdx.x; i < 1024; i += 128) {
    __pipeline_memcpy_async(&left[i / 16][i % 16 * 4], a + blockIdx.x * 1024 + i, 16);
    __pipeline_memcpy_async(&right[i / 16][i % 16 * 4], b + blockIdx.x * 1024 + i, 16);
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  int top = threadIdx.x / 32 * 16;
  wmma::fragment<wmma::accumulator, 16, 16, 8, float> sums[4];
  for (auto& sum : sums) wmma::fill_fragment(sum, 0);
  for (int k = 0; k < 64; k += 8) {
    wmma::fragment<wmma::matrix_a, 16, 16, 8, wmma::precision::tf32, wmma::row_major> rows;
    wmma::load_matrix_sync(rows, &left[top][k], 68);
    for (float& x : rows.x) x = wmma::__float_to_tf32(x);
    for (int n = 0; n < 4; n++) {
      wmma::fragment<wmma::matrix_b, 16, 16, 8, wmma::precision::tf32, wmma::col_major> columns;
      wmma::load_matrix_sync(columns, &right[n * 16][k], 68);
      for (float& x : columns.x) x = wmma::__float_to_tf32(x);
      wmma::mma_sync(sums[n], rows, columns, sums[n]);
    }
  }
  for (int n = 0; n < 4; n++)
    wmma::store_matrix_sync(c + (blockIdx.x * 64 + top) * 64 + n * 16, sums[n], 64, wmma::mem_row_major);
}

__device__ void multiply_add(int4& d, uint4 a, unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(d.x), "+r"(d.y), "+r"(d.z), "+r"(d.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

__device__ void multiply_add(float4& d, uint4 a, unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

__device__ uint4 load_matrices(const uint4* from) {
  uint4 to;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to.x), "=r"(to.y), "=r"(to.z), "=r"(to.w)
               : "r"(unsigned(__cvta_generic_to_shared(from)))
               : "memory");
  return to;
}

// An int8 product in three stages of 128 x 64 x 64, for four warps. A row of A or B is `vectors` times 16 bytes.
__global__ void __launch_bounds__(128) int8_three_stages(const uint4* a, const uint4* b, half2* c, float scale, int n,
                                                         int vectors) {
  __shared__ uint4 tiles[3][128 + 64][5];
  int lane = threadIdx.x % 32, top = threadIdx.x / 32 * 32, steps = vectors / 4;
  a += blockIdx.y * 128 * vectors, b += blockIdx.x * 64 * vectors;
  auto fetch = [&](int step) {
    for (int pass = 0; pass < 6 && step < steps; pass++) {
      int row = pass * 32 + threadIdx.x / 4;
      const uint4* from = pass < 4 ? a + row * vectors : b + (row - 128) * vectors;
      __pipeline_memcpy_async(&tiles[step % 3][row][lane % 4], from + step * 4 + lane % 4, 16);
    }
    __pipeline_commit();
  };
  fetch(0), fetch(1);
  int4 sums[2][8] = {};
  for (int step = 0; step < steps; step++) {
    __pipeline_wait_prior(1);
    __syncthreads();
    fetch(step + 2);
#pragma unroll
    for (int k = 0; k < 4; k += 2) {
      auto load = [&](int row) { return load_matrices(&tiles[step % 3][row + lane % 16][k + lane / 16]); };
      uint4 rows[] = {load(top), load(top + 16)};
#pragma unroll
      for (int j = 0; j < 8; j += 2) {
        uint4 columns = load(128 + j * 8);
        for (int i = 0; i < 2; i++) {
          multiply_add(sums[i][j], rows[i], columns.x, columns.z);
          multiply_add(sums[i][j + 1], rows[i], columns.y, columns.w);
        }
      }
    }
  }
  c += ((blockIdx.y * 128 + top + lane / 4) * n + blockIdx.x * 64) / 2 + lane % 4;
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 8; j++) {
      c[i * 8 * n + j * 4] = __floats2half2_rn(sums[i][j].x * scale, sums[i][j].y * scale);
      c[(i * 8 + 4) * n + j * 4] = __floats2half2_rn(sums[i][j].z * scale, sums[i][j].w * scale);
    }
}

__device__ unsigned pack(float low, float high) {
  __half2_raw pair = __floats2half2_rn(low, high);
  return pair.x | unsigned(pair.y) << 16;
}

// The online softmax of one row, which four lanes share.
struct Softmax {
  float most = -INFINITY, total = 0;

  // It takes the lane's largest new score, and gives the factor by which earlier sums shrink.
  __device__ float raise(float score) {
    for (int step = 1; step < 4; step *= 2) score = fmaxf(score, __shfl_xor_sync(~0u, score, step));
    float decay = exp2f(0.18f * fminf(most - score, 0));
    most = fmaxf(most, score), total *= decay;
    return decay;
  }
  __device__ unsigned weigh(float a, float b) {
    a = exp2f(0.18f * (a - most)), b = exp2f(0.18f * (b - most)), total += a + b;
    return pack(a, b);
  }
  __device__ float finish() {
    for (int step = 1; step < 4; step *= 2) total += __shfl_xor_sync(~0u, total, step);
    return 1 / total;
  }
};

// Flash attention for heads of 64 values, with V stored transposed. Each of four warps has 16 queries.
__global__ void __launch_bounds__(128) flash_attention(const uint4* q, const uint4* k, const uint4* v, unsigned* out,
                                                       int length) {
  __shared__ uint4 keys[64][9], values[64][9];
  int lane = threadIdx.x % 32, top = threadIdx.x / 32 * 16, head = blockIdx.y * length;
  auto fetch = [](uint4 (*tile)[9], const uint4* from, int pitch) {
    for (int i = threadIdx.x; i < 512; i += 128)
      __pipeline_memcpy_async(&tile[i / 8][i % 8], from + i / 8 * pitch + i % 8, 16);
    __pipeline_commit();
  };
  auto load = [=](uint4 (*tile)[9], int row, int step) {
    return load_matrices(&tile[row + lane % 16][2 * step + lane / 16]);
  };
  auto multiply = [=](float4(&sums)[8], const uint4(&rows)[4], uint4 (*tile)[9]) {
#pragma unroll
    for (int i = 0; i < 16; i++) {
      uint4 columns = load(tile, i % 4 * 16, i / 4);
      multiply_add(sums[i % 4 * 2], rows[i / 4], columns.x, columns.z);
      multiply_add(sums[i % 4 * 2 + 1], rows[i / 4], columns.y, columns.w);
    }
  };
  fetch(keys, q + (head + blockIdx.x * 64) * 8, 8);
  __pipeline_wait_prior(0);
  __syncthreads();
  uint4 queries[4], weights[4];
  for (int i = 0; i < 4; i++) queries[i] = load(keys, top, i);
  float4 sums[8] = {};
  Softmax upper, lower;
  for (int first = 0; first < length; first += 64) {
    __syncthreads();
    fetch(keys, k + (head + first) * 8, 8), fetch(values, v + head * 8 + first / 8, length / 8);
    __pipeline_wait_prior(1);
    __syncthreads();
    float4 scores[8] = {};
    multiply(scores, queries, keys);
    float high = -INFINITY, low = -INFINITY;
    for (float4 s : scores) high = fmaxf(high, fmaxf(s.x, s.y)), low = fmaxf(low, fmaxf(s.z, s.w));
    high = upper.raise(high), low = lower.raise(low);
    for (float4& s : sums) s.x *= high, s.y *= high, s.z *= low, s.w *= low;
    for (int i = 0; i < 4; i++) {
      float4 a = scores[2 * i], b = scores[2 * i + 1];
      weights[i] = {upper.weigh(a.x, a.y), lower.weigh(a.z, a.w), upper.weigh(b.x, b.y), lower.weigh(b.z, b.w)};
    }
    __pipeline_wait_prior(0);
    __syncthreads();
    multiply(sums, weights, values);
  }
  float high = upper.finish(), low = lower.finish();
  out += (head + blockIdx.x * 64 + top + lane / 4) * 32 + lane % 4;
  for (int j = 0; j < 8; j++) {
    out[j * 4] = pack(sums[j].x * high, sums[j].y * high);
    out[8 * 32 + j * 4] = pack(sums[j].z * low, sums[j].w * low);
  }
}

half* halves(size_t count) {
  return made<half>(count, [](size_t, uint32_t random) { return random / 4294967296.0f - 0.5f; });
}

int main() {
  float *a = reals(1 << 22), *out = zeros<float>(1 << 23);
  half *x = halves(1 << 22), *w = halves(1 << 23);
  // No byte is a NaN when it is read as FP8.
  auto* bytes = made<unsigned>(6 << 20, [](size_t, uint32_t random) { return random & 0xbfbfbfbf; });
  residual_rms_norm<<<768, 512>>>((Halves*)halves(768 * 4096), (Halves*)halves(769 * 4096), (Halves*)w);
  fp8_gemv<<<768, 256>>>((uint2*)bytes, (Halves*)x, a, (half*)out, 512);
  pick_experts<<<1024, 128>>>((float2*)a, zeros<int>(4096 * 6), out, 6);
  encode_positions<<<dim3(64, 12), 256>>>((float3*)a, (half2*)w, (half2*)out, 16384, 1 << 17);
  winograd_input<<<dim3(14, 14, 16), 128>>>((half2*)x, (half2*)out, 28);
  mix_time<<<256, 64>>>(a, a + (1 << 20), a + (2 << 20), a + (3 << 20), out, 24);
  fused_perceptron<<<768, 128>>>((uint4*)x, w, (half*)out, 4);
  batched_tf32<<<512, 128>>>((float4*)a, (float4*)a + (1 << 19), out);
  int8_three_stages<<<dim3(32, 8), 128>>>((uint4*)bytes, (uint4*)bytes + (1 << 18), (half2*)out, 1e-4f, 2048, 128);
  flash_attention<<<dim3(8, 32), 128>>>((uint4*)x, (uint4*)w, (uint4*)w + (1 << 18), (unsigned*)out, 512);
  return cudaDeviceSynchronize();
}
