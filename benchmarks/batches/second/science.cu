// Simulation, graphs and signal processing.
#include "../common.cuh"

__global__ void jacobi(const float* in, float* out, int width) {
  int at = (blockIdx.y * 4 + threadIdx.y + 1) * width + blockIdx.x * 64 + threadIdx.x + 1;
  out[at] = 0.25f * (in[at - 1] + in[at + 1] + in[at - width] + in[at + width]);
}

__global__ void life(const unsigned char* in, unsigned char* out, int side) {
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, alive = 0;
  for (int j = -1; j <= 1; j++)
    for (int i = -1; i <= 1; i++) alive += in[(y + j + side) % side * side + (x + i + side) % side] & 1;
  out[y * side + x] = alive == 3 || (alive == 4 && in[y * side + x] & 1);
}

struct Particle {
  float x, y, z, vx, vy, vz;
};

__global__ void advance(Particle* particles, float step) {
  Particle p = particles[thread_number()];
  p.vz -= 9.8f * step;
  p.x += p.vx * step, p.y += p.vy * step, p.z += p.vz * step;
  particles[thread_number()] = p;
}

__global__ void option_prices(const float* spot, const float* years, float* call, float* put) {
  int i = thread_number();
  float s = 100 + 20 * spot[i], t = 1.5f + years[i], spread = 0.3f * sqrtf(t), strike = 100 * expf(-0.02f * t);
  float d = logf(s / strike) / spread + spread / 2;
  call[i] = s * normcdff(d) - strike * normcdff(d - spread);
  put[i] = call[i] - s + strike;
}

__global__ void estimate_pi(int* hits, int draws) {
  unsigned state = thread_number() * 2654435761u + 1, inside = 0;
  for (int i = 0; i < draws; i++) {
    state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    float x = (state & 0xFFFF) / 65536.0f, y = (state >> 16) / 65536.0f;
    inside += x * x + y * y < 1;
  }
  inside = __reduce_add_sync(~0u, inside);
  if (threadIdx.x % 32 == 0) atomicAdd(hits, inside);
}

__global__ void fft_256(float2* data) {
  __shared__ float2 row[256];
  for (int i = threadIdx.x; i < 256; i += 128) row[__brev(i) >> 24] = data[blockIdx.x * 256 + i];
  for (int half = 1; half < 256; half *= 2) {
    __syncthreads();
    int k = threadIdx.x & half - 1, i = 2 * threadIdx.x - k;
    float sine, cosine;
    __sincosf(-3.14159265f * k / half, &sine, &cosine);
    float2 a = row[i], b = row[i + half], turned = {b.x * cosine - b.y * sine, b.x * sine + b.y * cosine};
    row[i] = {a.x + turned.x, a.y + turned.y}, row[i + half] = {a.x - turned.x, a.y - turned.y};
  }
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += 128) data[blockIdx.x * 256 + i] = row[i];
}

__global__ void filter(const float* in, const float* taps, float* out, int count) {
  float sum = 0;
  for (int i = 0; i < count; i++) sum += taps[i] * in[thread_number() + i];
  out[thread_number()] = sum;
}

__global__ void nearest_centre(const float* points, const float* centres, int* labels, int count, int clusters) {
  float point[8], least = 1e30f;
  for (int d = 0; d < 8; d++) point[d] = points[d * count + thread_number()];
  int label = 0;
  for (int c = 0; c < clusters; c++) {
    float distance = 0;
    for (int d = 0; d < 8; d++) distance += (point[d] - centres[c * 8 + d]) * (point[d] - centres[c * 8 + d]);
    if (distance < least) least = distance, label = c;
  }
  labels[thread_number()] = label;
}

__global__ void rank_pages(const int* sources, const float* ranks, float* next, int degree) {
  float sum = 0;
  for (int i = 0; i < degree; i++) sum += ranks[sources[i * gridDim.x * blockDim.x + thread_number()]];
  next[thread_number()] = 0.15f + 0.85f * sum / degree;
}

__global__ void shorten_paths(const float* in, float* out, int n, int via) {
  int i = blockIdx.y, j = thread_number();
  if (j < n) out[i * n + j] = fminf(in[i * n + j], in[i * n + via] + in[via * n + j]);
}

__global__ void block_scan(const int* in, int* out) {
  __shared__ int sums[2][512];
  int side = 0;
  sums[0][threadIdx.x] = in[thread_number()];
  for (int step = 1; step < 512; step *= 2, side ^= 1) {
    __syncthreads();
    sums[side ^ 1][threadIdx.x] = sums[side][threadIdx.x] + (threadIdx.x >= step ? sums[side][threadIdx.x - step] : 0);
  }
  out[thread_number()] = sums[side][threadIdx.x];
}

__global__ void dot(const double* a, const double* b, double* total, int count) {
  __shared__ double parts[256];
  double sum = 0;
  for (int i = thread_number(); i < count; i += gridDim.x * blockDim.x) sum += a[i] * b[i];
  parts[threadIdx.x] = sum;
  for (int half = 128; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];
  }
  if (threadIdx.x == 0) atomicAdd(total, parts[0]);
}

__global__ void tridiagonal(const float* diagonal, float* right, float* scratch, int length) {
  int systems = gridDim.x * blockDim.x, at = thread_number();
  float upper = 0, value = 0;
  for (int i = 0; i < length; i++, at += systems) {
    upper = 1 / (4 + diagonal[at] - upper);
    scratch[at] = upper, right[at] = value = (right[at] - value) * upper;
  }
}

__global__ void to_grey(const uchar4* in, unsigned char* out) {
  uchar4 pixel = in[thread_number()];
  out[thread_number()] = 0.299f * pixel.x + 0.587f * pixel.y + 0.114f * pixel.z;
}

int main() {
  float *a = reals(1 << 21), *b = reals(1 << 21), *c = zeros<float>(1 << 21), *d = zeros<float>(1 << 21);
  jacobi<<<dim3(20, 256), dim3(64, 4)>>>(a, c, 1282);
  life<<<dim3(20, 80), dim3(32, 8)>>>((unsigned char*)a, (unsigned char*)c, 640);
  advance<<<1200, 256>>>((Particle*)d, 0.01f);
  option_prices<<<2000, 256>>>(a, b, c, d);
  estimate_pi<<<264, 128>>>(zeros<int>(1), 200);
  fft_256<<<1500, 128>>>((float2*)d);
  filter<<<700, 256>>>(a, b, c, 63);
  nearest_centre<<<400, 256>>>(a, b, (int*)c, 400 * 256, 20);
  rank_pages<<<384, 256>>>(indices(384 * 256 * 8, 384 * 256), a, c, 8);
  shorten_paths<<<dim3(4, 1000), 256>>>(a, d, 1000, 17);
  block_scan<<<1024, 512>>>((int*)a, (int*)c);
  dot<<<400, 256>>>(zeros<double>(1 << 20), zeros<double>(1 << 20), zeros<double>(1), 1 << 20);
  tridiagonal<<<128, 128>>>(a, d, c, 64);
  to_grey<<<4050, 512>>>((uchar4*)a, (unsigned char*)c);
  return cudaDeviceSynchronize();
}
