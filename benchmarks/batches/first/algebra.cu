// Dense and sparse linear algebra, particles and sorting.
#include "../common.cuh"

__device__ float warp_sum(float value) {
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

__global__ void gemv(const half2* a, const half2* x, float* y, int pairs) {
  int row = thread_number() / 32;
  float sum = 0;
  for (int i = threadIdx.x % 32; i < pairs; i += 32) {
    float2 left = __half22float2(a[row * pairs + i]), right = __half22float2(x[i]);
    sum += left.x * right.x + left.y * right.y;
  }
  if (sum = warp_sum(sum); threadIdx.x % 32 == 0) y[row] = sum;
}

__global__ void gemv_by_thread(const float* a, const float* x, float* y, int columns) {
  float sum = 0;
  for (int i = 0; i < columns; i++) sum += a[thread_number() * columns + i] * x[i];
  y[thread_number()] = sum;
}

__global__ void spmv(const int* starts, const int* columns, const float* values, const float* x, float* y) {
  float sum = 0;
  for (int i = starts[thread_number()]; i < starts[thread_number() + 1]; i++) sum += values[i] * x[columns[i]];
  y[thread_number()] = sum;
}

__global__ void gemm_4x4(const float* a, const float* b, float* c, int n) {
  __shared__ float left[64][16], right[16][64];
  int tx = threadIdx.x % 16, ty = threadIdx.x / 16;
  float sums[4][4] = {};
  for (int first = 0; first < n; first += 16) {
    for (int i = threadIdx.x; i < 1024; i += 256) {
      left[i / 16][i % 16] = a[(blockIdx.y * 64 + i / 16) * n + first + i % 16];
      right[i / 64][i % 64] = b[(first + i / 64) * n + blockIdx.x * 64 + i % 64];
    }
    __syncthreads();
    for (int k = 0; k < 16; k++)
      for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) sums[i][j] += left[ty * 4 + i][k] * right[k][tx * 4 + j];
    __syncthreads();
  }
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++) c[(blockIdx.y * 64 + ty * 4 + i) * n + blockIdx.x * 64 + tx * 4 + j] = sums[i][j];
}

__global__ void attract(const float4* bodies, float4* forces, int count) {
  __shared__ float4 tile[128];
  float4 own = bodies[thread_number()], force = {};
  for (int first = 0; first < count; first += 128) {
    tile[threadIdx.x] = bodies[first + threadIdx.x];
    __syncthreads();
    for (float4 other : tile) {
      float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
      float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f), pull = other.w * inverse * inverse * inverse;
      force.x += dx * pull, force.y += dy * pull, force.z += dz * pull;
    }
    __syncthreads();
  }
  forces[thread_number()] = force;
}

__global__ void bitonic(float* keys) {
  __shared__ float tile[512];
  for (int i = threadIdx.x; i < 512; i += 256) tile[i] = keys[blockIdx.x * 512 + i];
  for (int size = 2; size <= 512; size *= 2)
    for (int stride = size / 2; stride; stride /= 2) {
      __syncthreads();
      int i = 2 * threadIdx.x - (threadIdx.x & stride - 1);
      float a = tile[i], b = tile[i + stride];
      if ((a > b) == !(i & size)) tile[i] = b, tile[i + stride] = a;
    }
  __syncthreads();
  for (int i = threadIdx.x; i < 512; i += 256) keys[blockIdx.x * 512 + i] = tile[i];
}

__global__ void search(const int* sorted, const int* wanted, int* places, int count) {
  int low = 0, high = count, key = wanted[thread_number()];
  while (low < high) {
    int middle = (low + high) / 2;
    if (sorted[middle] < key) low = middle + 1;
    else high = middle;
  }
  places[thread_number()] = low;
}

__global__ void compact(const float* in, float* out, int* count) {
  if (float value = in[thread_number()]; value > 0.5f) out[atomicAdd(count, 1)] = value;
}

__global__ void logistic_loss(const float* scores, float* losses) {
  float p = 1 / (1 + expf(-scores[thread_number()]));
  losses[thread_number()] = -logf(p) * sqrtf(1 - p);
}

int main() {
  float *a = reals(1 << 22), *b = reals(1 << 20), *c = zeros<float>(1 << 20);
  gemv<<<512, 128>>>((half2*)a, (half2*)b, c, 2048);
  gemv_by_thread<<<64, 128>>>(a, b, c, 256);
  int* starts = made<int>(65537, [](size_t i, uint32_t random) { return 8 * i + random % 8; });
  spmv<<<256, 256>>>(starts, indices(8 * 65538, 65536), a, b, c);
  gemm_4x4<<<dim3(7, 7), 256>>>(a, b, c, 448);
  attract<<<132, 128>>>((float4*)a, (float4*)c, 384);
  bitonic<<<400, 256>>>(b);
  search<<<256, 256>>>(made<int>(1 << 20, [](size_t i, uint32_t) { return i; }), indices(65536, 1 << 20), (int*)c, 1 << 20);
  compact<<<2048, 256>>>(a, c, zeros<int>(1));
  logistic_loss<<<3000, 256>>>(a, c);
  return cudaDeviceSynchronize();
}
