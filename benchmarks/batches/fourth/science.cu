// Stencils, particles, transforms, sparse matrices, graphs and dense products.
#include <cuda_pipeline.h>
#include <mma.h>

#include "../common.cuh"

struct Field {
  float *x, *y, *z;
};

// Half a step of Maxwell's equations on a Yee grid.
__global__ void update_magnetic(Field h, Field e, int side) {
  int x = thread_number(), y = blockIdx.y * blockDim.y + threadIdx.y, plane = side * side;
  if (x >= side - 1 || y >= side - 1) return;
  int i = blockIdx.z * plane + y * side + x;
  float ex = e.x[i], ey = e.y[i], ez = e.z[i];
  h.x[i] += 0.5f * (e.y[i + plane] - ey - e.z[i + side] + ez);
  h.y[i] += 0.5f * (e.z[i + 1] - ez - e.x[i + plane] + ex);
  h.z[i] += 0.5f * (e.x[i + side] - ex - e.y[i + 1] + ey);
}

__global__ void relax_colour(double* u, const double* source, int width, int colour) {
  int y = blockIdx.y * blockDim.y + threadIdx.y + 1, i = y * width + 2 * thread_number() + 1 + (y + colour) % 2;
  u[i] += 1.8 * (0.25 * (u[i - 1] + u[i + 1] + u[i - width] + u[i + width] - source[i]) - u[i]);
}

__constant__ float4 charges[400];

__global__ void coulomb_map(float* potentials, int width, int count, float spacing) {
  int x = blockIdx.x * 64 + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  float sums[4] = {};
  for (int n = 0; n < count; n++) {
    float4 charge = charges[n];
    float down = y * spacing - charge.y, rest = down * down + charge.z * charge.z + 1e-4f;
    for (int j = 0; j < 4; j++) {
      float across = (x + 16 * j) * spacing - charge.x;
      sums[j] += charge.w * rsqrtf(across * across + rest);
    }
  }
  for (int j = 0; j < 4; j++) potentials[y * width + x + 16 * j] += sums[j];
}

// A Walsh-Hadamard transform of 1,024 values: within threads, across lanes, and then across warps.
__global__ void hadamard_1024(const float4* in, float4* out) {
  __shared__ float4 exchange[256];
  float4 v = in[thread_number()];
  v = {v.x + v.y, v.x - v.y, v.z + v.w, v.z - v.w};
  v = {v.x + v.z, v.y + v.w, v.x - v.z, v.y - v.w};
#pragma unroll
  for (int step = 1; step < 256; step *= 2) {
    float4 other;
    if (step < 32) {
      other = {__shfl_xor_sync(~0u, v.x, step), __shfl_xor_sync(~0u, v.y, step), __shfl_xor_sync(~0u, v.z, step),
               __shfl_xor_sync(~0u, v.w, step)};
    } else {
      exchange[threadIdx.x] = v;
      __syncthreads();
      other = exchange[threadIdx.x ^ step];
      __syncthreads();
    }
    float sign = threadIdx.x & step ? -1 : 1;
    v = {other.x + sign * v.x, other.y + sign * v.y, other.z + sign * v.z, other.w + sign * v.w};
  }
  out[thread_number()] = v;
}

// A warp multiplies a sparse row by a dense matrix of 128 columns.
__global__ void sparse_times_dense(const int* starts, const int* columns, const float* values, const float4* dense,
                                   float4* out) {
  int row = thread_number() / 32, lane = threadIdx.x % 32;
  float4 sum = {};
  for (int i = starts[row]; i < starts[row + 1]; i++) {
    float4 v = dense[columns[i] * 32 + lane];
    float weight = values[i];
    sum.x += weight * v.x, sum.y += weight * v.y, sum.z += weight * v.z, sum.w += weight * v.w;
  }
  out[thread_number()] = sum;
}

// A round of Bellman and Ford's shortest paths.
__global__ void relax_edges(const int* starts, const int* targets, const int* lengths, const int* distances,
                            int* next) {
  int vertex = thread_number(), own = distances[vertex];
  for (int edge = starts[vertex]; edge < starts[vertex + 1]; edge++)
    if (int through = own + lengths[edge]; through < distances[targets[edge]]) atomicMin(&next[targets[edge]], through);
}

// Tiles of 64 x 32, and 4 x 4 for each thread. The next tile waits in registers.
__global__ void __launch_bounds__(128) dgemm_prefetched(const double* a, const double* b, double* c, int n, int k) {
  __shared__ double left[64][9], right[8][32];
  int t = threadIdx.x, row = t / 8, column = t % 8;
  a += (blockIdx.y * 64 + row) * k + column, b += t / 32 * n + blockIdx.x * 32 + t % 32;
  double sums[4][4] = {}, next_left[4], next_right[2];
  auto fetch = [&](int first) {
    for (int i = 0; i < 4; i++) next_left[i] = a[i * 16 * k + first];
    for (int i = 0; i < 2; i++) next_right[i] = b[(first + i * 4) * n];
  };
  fetch(0);
  for (int first = 0; first < k; first += 8) {
    for (int i = 0; i < 4; i++) left[row + i * 16][column] = next_left[i];
    for (int i = 0; i < 2; i++) right[t / 32 + i * 4][t % 32] = next_right[i];
    __syncthreads();
    if (first + 8 < k) fetch(first + 8);
#pragma unroll
    for (int step = 0; step < 8; step++)
      for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) sums[i][j] += left[row + i * 16][step] * right[step][column + j * 8];
    __syncthreads();
  }
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++) c[(blockIdx.y * 64 + row + i * 16) * n + blockIdx.x * 32 + column + j * 8] = sums[i][j];
}

// Tiles of 128 x 128 in two stages, and 32 x 64 for each of eight warps. Both operands are row-major.
__global__ void __launch_bounds__(256) wmma_double_buffered(const nv_bfloat16* a, const nv_bfloat16* b, float* c, int n,
                                                            int k) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) nv_bfloat16 left[2][128][40], right[2][32][136];
  int top = threadIdx.x / 64 * 32, side = threadIdx.x / 32 % 2 * 64;
  a += blockIdx.y * 128 * k, b += blockIdx.x * 128;
  auto fetch = [&](int stage, int first) {
    for (int pass = 0; pass < 2; pass++) {
      int i = pass * 256 + threadIdx.x;
      __pipeline_memcpy_async(&left[stage][i / 4][i % 4 * 8], a + i / 4 * k + first + i % 4 * 8, 16);
      __pipeline_memcpy_async(&right[stage][i / 16][i % 16 * 8], b + (first + i / 16) * n + i % 16 * 8, 16);
    }
    __pipeline_commit();
  };
  fragment<accumulator, 16, 16, 16, float> sums[8];
  for (auto& sum : sums) fill_fragment(sum, 0);
  fetch(0, 0);
  for (int first = 0, stage = 0; first < k; first += 32, stage ^= 1) {
    __pipeline_wait_prior(0);
    __syncthreads();
    if (first + 32 < k) fetch(stage ^ 1, first + 32);
#pragma unroll
    for (int step = 0; step < 32; step += 16) {
      fragment<matrix_a, 16, 16, 16, nv_bfloat16, row_major> rows[2];
      fragment<matrix_b, 16, 16, 16, nv_bfloat16, row_major> columns[4];
      for (int i = 0; i < 2; i++) load_matrix_sync(rows[i], &left[stage][top + i * 16][step], 40);
      for (int j = 0; j < 4; j++) load_matrix_sync(columns[j], &right[stage][step][side + j * 16], 136);
      for (int i = 0; i < 8; i++) mma_sync(sums[i], rows[i / 4], columns[i % 4], sums[i]);
    }
  }
  c += (blockIdx.y * 128 + top) * n + blockIdx.x * 128 + side;
  for (int i = 0; i < 8; i++) store_matrix_sync(c + i / 4 * 16 * n + i % 4 * 16, sums[i], n, mem_row_major);
}

int main() {
  const int cells = 1 << 21;
  float *a = reals(3 * cells), *out = zeros<float>(3 * cells);
  Field h = {out, out + cells, out + 2 * cells}, e = {a, a + cells, a + 2 * cells};
  update_magnetic<<<dim3(4, 30, 95), dim3(32, 4)>>>(h, e, 120);
  double* doubles = made<double>(1 << 22, [](size_t, uint32_t random) { return random * 1e-9; });
  double* result = zeros<double>(1 << 22);
  relax_colour<<<dim3(16, 384), dim3(64, 4)>>>(result, doubles, 2050, 0);
  relax_colour<<<dim3(8, 64), dim3(32, 8)>>>(result, doubles, 514, 1);
  cudaMemcpyToSymbol(charges, a, sizeof charges, 0, cudaMemcpyDeviceToDevice);
  coulomb_map<<<dim3(3, 24), dim3(16, 8)>>>(out, 192, 400, 0.005f);
  hadamard_1024<<<3000, 256>>>((float4*)a, (float4*)out);

  const int vertices = 1 << 17;
  int edges = 0;
  int* starts = made<int>(vertices + 1, [&](size_t, uint32_t random) { return edges += 3 + 200 / (1 + random % 200); });
  sparse_times_dense<<<2048, 256>>>(starts, indices(edges, 30000), a, (float4*)a, (float4*)out);
  int *distances = indices(vertices, 1000), *next = indices(vertices, 1000);
  relax_edges<<<vertices / 256, 256>>>(starts, indices(edges, vertices), indices(edges + 1, 400), distances, next);

  dgemm_prefetched<<<dim3(16, 8), 128>>>(doubles, doubles + (1 << 21), result, 512, 320);
  auto* narrow = made<nv_bfloat16>(1 << 22, [](size_t, uint32_t random) { return random / 2147483648.0f - 1; });
  wmma_double_buffered<<<dim3(16, 12), 256>>>(narrow, narrow + (1 << 21), out, 2048, 512);
  wmma_double_buffered<<<dim3(5, 4), 256>>>(narrow, narrow + (1 << 21), out, 640, 3072);
  return cudaDeviceSynchronize();
}
