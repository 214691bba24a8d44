// One mechanism of the memory system in each kernel.
#include "../common.cuh"

__global__ void read(float4* x) {
  float4 v = x[thread_number()];
  keep(&x->x, v.x + v.y + v.z + v.w);
}

__global__ void write(float4* y) { y[thread_number()] = {1, 2, 3, 4}; }

__global__ void copy(const float4* x, float4* y) { y[thread_number()] = x[thread_number()]; }

__global__ void add_in_place(float4* x) {
  float4 v = x[thread_number()];
  x[thread_number()] = {v.x + 1, v.y + 1, v.z + 1, v.w + 1};
}

// Each block takes LANES words of 128 rows, so that neighbouring blocks share lines.
template <int LANES>
__global__ void read_columns(float* x, int pitch) {
  int column = blockIdx.x * LANES + threadIdx.x % LANES, rows = 128 / LANES;
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 8; i++) sum += x[(blockIdx.y * 8 * rows + i * rows + threadIdx.x / LANES) * pitch + column];
  keep(x, sum);
}

// Runs of LANES words, a row apart. The blocks along y fill in the rest of each row.
template <int LANES>
__global__ void write_columns(float* y, int pitch) {
  y[thread_number() / LANES * pitch + blockIdx.y * LANES + threadIdx.x % LANES] = 1;
}

__global__ void gather(float* x, const int* index) { keep(x, x[index[thread_number()]]); }
__global__ void scatter(float* y, const int* index) { y[index[thread_number()]] = 1; }

__global__ void reread(float* x, int words) {
  float sum = 0;
  for (int pass = 0; pass < 8; pass++)
    for (int i = threadIdx.x; i < words; i += blockDim.x) sum += x[blockIdx.x * words + i];
  keep(x, sum);
}

int main() {
  constexpr int MB = 1 << 20;
  auto *x = zeros<float4>(4 * MB), *y = zeros<float4>(4 * MB);
  for (int bytes : {MB / 4, 2 * MB, 8 * MB, 32 * MB}) {
    int blocks = bytes / 16 / 128;
    read<<<blocks, 128>>>(x);
    write<<<blocks, 128>>>(y);
    copy<<<blocks, 128>>>(x, y);
    add_in_place<<<blocks, 128>>>(x);
  }
  read_columns<4><<<dim3(256, 8), 128>>>(&x->x, 1024);
  read_columns<8><<<dim3(128, 16), 128>>>(&x->x, 1024);
  read_columns<16><<<dim3(64, 32), 128>>>(&x->x, 1024);
  read_columns<32><<<dim3(32, 64), 128>>>(&x->x, 1024);
  write_columns<1><<<dim3(16, 256), 128>>>(&y->x, 256);
  write_columns<1><<<dim3(16, 256), 128>>>(&y->x, 4096);
  write_columns<4><<<dim3(64, 128), 128>>>(&y->x, 512);
  write_columns<8><<<dim3(128, 128), 128>>>(&y->x, 1024);
  write_columns<16><<<dim3(256, 64), 128>>>(&y->x, 1024);
  for (int words : {MB / 4, 8 * MB}) {
    int* index = indices(MB / 2, words);
    gather<<<MB / 256, 128>>>(&x->x, index);
    scatter<<<MB / 256, 128>>>(&y->x, index);
  }
  for (int kb : {64, 160, 256}) reread<<<33, 512>>>(&x->x, kb * 256);
  return cudaDeviceSynchronize();
}
