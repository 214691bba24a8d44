// Kernels so short that their start and end are most of their time.
// short_kernels.py compiles and records them.
constexpr int THREADS = 128;

#define KERNEL(name) extern "C" __global__ void __launch_bounds__(THREADS, 1) name(float4* data)

template <int COUNT>
__device__ float4& own(float4* data, int i) {
  return data[(blockIdx.x * COUNT + i) * THREADS + threadIdx.x];
}

// It keeps a result alive, and never stores.
__device__ void keep(float4* data, float result) {
  if (result == -1.5f) data->x = result;
}

template <int COUNT>
__device__ void store(float4* data) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) own<COUNT>(data, i) = {0, 0, 0, 0};
}

template <int COUNT>
__device__ void load(float4* data) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < COUNT; i++) {
    float4 vector = own<COUNT>(data, i);
    sum += (vector.x + vector.y) + (vector.z + vector.w);
  }
  keep(data, sum);
}

template <int COUNT>
__device__ void multiply(float4* data) {
  float sums[4] = {1, 2, 3, 4}, factor = threadIdx.x;
#pragma unroll
  for (int i = 0; i < COUNT; i++) sums[i % 4] = fmaf(sums[i % 4], factor, factor);
  keep(data, sums[0] + sums[1] + sums[2] + sums[3]);
}

KERNEL(empty) {}
KERNEL(store_2kb) { store<1>(data); }
KERNEL(store_32kb) { store<16>(data); }
KERNEL(store_64kb) { store<32>(data); }
KERNEL(load_2kb) { load<1>(data); }
KERNEL(load_32kb) { load<16>(data); }
KERNEL(code_4kb) { multiply<256>(data); }
KERNEL(code_16kb) { multiply<1024>(data); }
KERNEL(code_32kb) { multiply<2048>(data); }

int main() {
  constexpr int BYTES = 1 << 24, LAUNCHES = 9;
  float4* data;
  cudaMalloc(&data, BYTES);
  cudaMemset(data, 0, BYTES);
  for (auto kernel : {empty, store_2kb, store_32kb, store_64kb, load_2kb, load_32kb, code_4kb, code_16kb, code_32kb})
    for (int blocks : {1, 33, 132})
      for (int i = 0; i < LAUNCHES; i++) kernel<<<blocks, THREADS>>>(data);
  return cudaDeviceSynchronize();
}
