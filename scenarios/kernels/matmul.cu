// C = A B in five steps, for row-major matrices whose sides are multiples of 128.
// matmul.ptx is this file after: nvcc -O3 -lineinfo -ptx -arch=sm_80 matmul.cu
#include <mma.h>
using namespace nvcuda;

// One thread for each element, with neighbouring lanes on neighbouring rows. Block: 32 x 8.
extern "C" __global__ void naive(const float* a, const float* b, float* c, int m, int n, int k) {
  int row = blockIdx.x * 32 + threadIdx.x, col = blockIdx.y * 8 + threadIdx.y;
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[i * n + col];
  c[row * n + col] = sum;
}

// The same, with neighbouring lanes on neighbouring columns. Block: 32 x 8.
extern "C" __global__ void coalesced(const float* a, const float* b, float* c, int m, int n, int k) {
  int col = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y * 8 + threadIdx.y;
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[i * n + col];
  c[row * n + col] = sum;
}

// A block keeps 64 x 64 of C in registers, 4 x 4 in each thread, and stages A transposed. Block: 16 x 16.
template <int PADDING>
__device__ void tile_in_registers(const float* a, const float* b, float* c, int n, int k) {
  __shared__ __align__(16) float left[16][64 + PADDING], right[16][64];
  int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * 64, side = blockIdx.x * 64;
  float sum[4][4] = {};
  for (int first = 0; first < k; first += 16) {
    for (int i = 0; i < 4; ++i) {
      left[x][y + 16 * i] = a[(top + y + 16 * i) * k + first + x];
      right[y][x + 16 * i] = b[(first + y) * n + side + x + 16 * i];
    }
    __syncthreads();
    for (int step = 0; step < 16; ++step)
      for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) sum[i][j] += left[step][4 * y + i] * right[step][4 * x + j];
    __syncthreads();
  }
  for (int i = 0; i < 4; ++i)
    *(float4*)&c[(top + 4 * y + i) * n + side + 4 * x] = make_float4(sum[i][0], sum[i][1], sum[i][2], sum[i][3]);
}

extern "C" __global__ void tiled(const float* a, const float* b, float* c, int m, int n, int k) {
  tile_in_registers<0>(a, b, c, n, k);
}

extern "C" __global__ void padded(const float* a, const float* b, float* c, int m, int n, int k) {
  tile_in_registers<4>(a, b, c, n, k);
}

// Four warps keep 64 x 64 of C, 32 x 32 each, and multiply halves on the tensor cores. Block: 128.
extern "C" __global__ void tensor_cores(const half* a, const half* b, float* c, int m, int n, int k) {
  __shared__ __align__(32) half left[64][72], right[64][72];
  int top = blockIdx.y * 64, side = blockIdx.x * 64, down = threadIdx.x / 64 * 32, across = threadIdx.x & 32;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> rows[2];
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> columns[2];
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum[2][2];
  for (int i = 0; i < 4; ++i) wmma::fill_fragment(sum[i / 2][i % 2], 0);
#pragma unroll 1
  for (int first = 0; first < k; first += 64) {
    for (int i = 0; i < 4; ++i) {
      int y = threadIdx.x / 8 + 16 * i, x = threadIdx.x % 8 * 8;
      *(uint4*)&left[y][x] = *(const uint4*)&a[(top + y) * k + first + x];
      *(uint4*)&right[y][x] = *(const uint4*)&b[(first + y) * n + side + x];
    }
    __syncthreads();
    for (int step = 0; step < 64; step += 16) {
      for (int i = 0; i < 2; ++i) {
        wmma::load_matrix_sync(rows[i], &left[down + 16 * i][step], 72);
        wmma::load_matrix_sync(columns[i], &right[step][across + 16 * i], 72);
      }
      for (int i = 0; i < 4; ++i) wmma::mma_sync(sum[i / 2][i % 2], rows[i / 2], columns[i % 2], sum[i / 2][i % 2]);
    }
    __syncthreads();
  }
  for (int i = 0; i < 4; ++i) {
    float* corner = &c[(top + down + i / 2 * 16) * n + side + across + i % 2 * 16];
    wmma::store_matrix_sync(corner, sum[i / 2][i % 2], n, wmma::mem_row_major);
  }
}
