// Stencils, filters and resampling.
#include "../common.cuh"

__constant__ float taps[25];

__global__ void blur(const float* in, float* out, int width, int height) {
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
  if (x < 2 || y < 2 || x >= width - 2 || y >= height - 2) return;
  float sum = 0;
  for (int j = 0; j < 5; j++)
    for (int i = 0; i < 5; i++) sum += taps[j * 5 + i] * in[(y + j - 2) * width + x + i - 2];
  out[y * width + x] = sum;
}

__global__ void blur_tiled(const float* in, float* out, int width, int height) {
  __shared__ float tile[20][36];
  for (int n = threadIdx.y * 32 + threadIdx.x; n < 20 * 36; n += 128) {
    int x = blockIdx.x * 32 + n % 36 - 2, y = blockIdx.y * 16 + n / 36 - 2;
    tile[n / 36][n % 36] = in[min(max(y, 0), height - 1) * width + min(max(x, 0), width - 1)];
  }
  __syncthreads();
  for (int row = threadIdx.y * 4; row < threadIdx.y * 4 + 4; row++) {
    float sum = 0;
    for (int j = 0; j < 5; j++)
      for (int i = 0; i < 5; i++) sum += taps[j * 5 + i] * tile[row + j][threadIdx.x + i];
    out[(blockIdx.y * 16 + row) * width + blockIdx.x * 32 + threadIdx.x] = sum;
  }
}

__global__ void sobel(const unsigned char* in, unsigned char* out, int width) {
  int at = (blockIdx.y + 1) * width + thread_number() + 1;
  auto p = [&](int dy, int dx) { return int(in[at + dy * width + dx]); };
  int gx = p(-1, 1) + 2 * p(0, 1) + p(1, 1) - p(-1, -1) - 2 * p(0, -1) - p(1, -1);
  int gy = p(1, -1) + 2 * p(1, 0) + p(1, 1) - p(-1, -1) - 2 * p(-1, 0) - p(-1, 1);
  out[at] = min(255, abs(gx) + abs(gy));
}

__global__ void rotate(const float* in, float* out, int side, float cosine, float sine) {
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
  float u = (x - side / 2) * cosine - (y - side / 2) * sine + side / 2;
  float v = (x - side / 2) * sine + (y - side / 2) * cosine + side / 2;
  int i = floorf(u), j = floorf(v);
  float a = u - i, b = v - j, value = 0;
  if (i >= 0 && j >= 0 && i < side - 1 && j < side - 1) {
    const float* p = in + j * side + i;
    value = (1 - b) * ((1 - a) * p[0] + a * p[1]) + b * ((1 - a) * p[side] + a * p[side + 1]);
  }
  out[y * side + x] = value;
}

__global__ void planes_to_pixels(const float* in, float* out, int pixels, int channels) {
  int i = thread_number();
  out[i] = in[i % channels * pixels + i / channels];
}

__global__ void heat(const double* in, double* out, int side) {
  int at = (blockIdx.y * 4 + threadIdx.y + 1) * side + blockIdx.x * 64 + threadIdx.x + 1, plane = side * side;
  double below = in[at], here = in[at + plane];
  for (int z = 1; z < 31; z++) {
    at += plane;
    double above = in[at + plane];
    out[at] = 0.4 * here + 0.1 * (below + above + in[at - 1] + in[at + 1] + in[at - side] + in[at + side]);
    below = here, here = above;
  }
}

__global__ void histogram(const int* values, int* bins, int count) {
  for (int i = thread_number(); i < count; i += gridDim.x * blockDim.x) atomicAdd(&bins[values[i]], 1);
}

__global__ void mandelbrot(int* steps, int side) {
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, n = 0;
  float a = 3.0f * x / side - 2, b = 3.0f * y / side - 1.5f, re = 0, im = 0;
  for (; n < 96 && re * re + im * im < 4; n++) {
    float next = re * re - im * im + a;
    im = 2 * re * im + b, re = next;
  }
  steps[y * side + x] = n;
}

int main() {
  float *in = reals(1 << 22), *out = zeros<float>(1 << 22);
  blur<<<dim3(32, 96), dim3(32, 8)>>>(in, out, 1024, 768);
  blur_tiled<<<dim3(32, 48), dim3(32, 4)>>>(in, out, 1024, 768);
  sobel<<<dim3(5, 718), 256>>>((unsigned char*)in, (unsigned char*)out, 1282);
  rotate<<<dim3(56, 56), dim3(16, 16)>>>(in, out, 896, 0.8f, 0.6f);
  planes_to_pixels<<<4704, 256>>>(in, out, 224 * 224, 24);
  heat<<<dim3(3, 48), dim3(64, 4)>>>(zeros<double>(194 * 194 * 32), (double*)out, 194);
  histogram<<<264, 256>>>(indices(1 << 18, 4096), (int*)out, 1 << 18);
  mandelbrot<<<dim3(32, 64), dim3(16, 8)>>>((int*)out, 512);
  return cudaDeviceSynchronize();
}
