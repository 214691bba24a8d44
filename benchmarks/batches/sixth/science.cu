// Kernels of physics, engineering, biology and finance.
#include "../common.cuh"

// Smoothed-particle density, from the 27 cells around a particle. Particles are sorted by cell.
__global__ void particle_density(const float4* __restrict__ particles, const int* __restrict__ starts,
                                 float* __restrict__ density, int count, int side) {
  int i = thread_number();
  if (i >= count) return;
  float4 a = particles[i];
  float sum = 0;
  for (int z = max(int(a.z) - 1, 0); z <= min(int(a.z) + 1, side - 1); z++)
    for (int y = max(int(a.y) - 1, 0); y <= min(int(a.y) + 1, side - 1); y++) {
      const int* row = starts + (z * side + y) * side;
      for (int j = row[max(int(a.x) - 1, 0)], end = row[min(int(a.x) + 2, side)]; j < end; j++) {
        float4 b = particles[j];
        float gap = 1 - (a.x - b.x) * (a.x - b.x) - (a.y - b.y) * (a.y - b.y) - (a.z - b.z) * (a.z - b.z);
        if (gap > 0) sum += b.w * gap * gap * gap;
      }
    }
  density[i] = 1.5667f * sum;
}

// A Metropolis step for the spins of one colour of a periodic checkerboard.
__global__ void flip_spins(int8_t* spins, const int8_t* __restrict__ others, const float* __restrict__ noise,
                           int rows, int columns, float coldness) {
  int i = thread_number(), y = i / columns, x = i % columns;
  if (y >= rows) return;
  int up = y ? y - 1 : rows - 1, down = y + 1 < rows ? y + 1 : 0;
  int beside = y % 2 ? (x + 1 < columns ? x + 1 : 0) : (x ? x - 1 : columns - 1);
  int field = others[up * columns + x] + others[i] + others[down * columns + x] + others[y * columns + beside];
  if (fabsf(noise[i]) < expf(-2 * coldness * field * spins[i])) spins[i] = -spins[i];
}

// Conjugate gradients: it moves the solution and the residual, and sums the residual's squares by block.
__global__ void conjugate_step(double* x, double* r, const double* p, const double* ap, double* partial, double alpha,
                               int count) {
  __shared__ double sums[256];
  double sum = 0;
  for (int i = thread_number(); i < count; i += gridDim.x * blockDim.x) {
    x[i] += alpha * p[i];
    double residual = r[i] -= alpha * ap[i];
    sum += residual * residual;
  }
  sums[threadIdx.x] = sum;
  for (int step = 128; step; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];
  }
  if (threadIdx.x == 0) partial[blockIdx.x] = sums[0];
}

// The Laplacian on a spectral element of 8 x 8 x 8 points, with a diagonal metric.
__global__ void spectral_laplacian(const double* __restrict__ u, const double* __restrict__ metric,
                                   const double* __restrict__ derivative, double* __restrict__ out) {
  __shared__ double d[8][8], field[8][8][8], flux[3][8][8][8];
  int i = threadIdx.x, j = threadIdx.y, first = blockIdx.x * 512 + j * 8 + i;
  d[j][i] = derivative[j * 8 + i];
  for (int k = 0; k < 8; k++) field[k][j][i] = u[first + k * 64];
  __syncthreads();
  for (int k = 0; k < 8; k++) {
    double slope[3] = {};
    for (int l = 0; l < 8; l++) {
      slope[0] += d[i][l] * field[k][j][l];
      slope[1] += d[j][l] * field[k][l][i];
      slope[2] += d[k][l] * field[l][j][i];
    }
    for (int axis = 0; axis < 3; axis++) flux[axis][k][j][i] = slope[axis] * metric[(first + k * 64) * 3 + axis];
  }
  __syncthreads();
  for (int k = 0; k < 8; k++) {
    double sum = 0;
    for (int l = 0; l < 8; l++)
      sum += d[l][i] * flux[0][k][j][l] + d[l][j] * flux[1][k][l][i] + d[l][k] * flux[2][l][j][i];
    out[first + k * 64] = sum;
  }
}

__device__ double square(double x) { return x * x; }

// Fifth-order WENO values at the faces between rows.
__global__ void reconstruct_faces(const double* __restrict__ cells, double* __restrict__ faces, int width) {
  int i = (blockIdx.y * blockDim.y + threadIdx.y) * width + thread_number();
  double a = cells[i], b = cells[i + width], c = cells[i + 2 * width], d = cells[i + 3 * width];
  double e = cells[i + 4 * width];
  double left = 0.1 / square(1e-6 + 13. / 12 * square(a - 2 * b + c) + square(a - 4 * b + 3 * c) / 4);
  double middle = 0.6 / square(1e-6 + 13. / 12 * square(b - 2 * c + d) + square(b - d) / 4);
  double right = 0.3 / square(1e-6 + 13. / 12 * square(c - 2 * d + e) + square(3 * c - 4 * d + e) / 4);
  faces[i] = (left * (2 * a - 7 * b + 11 * c) + middle * (5 * c - b + 2 * d) + right * (2 * c + 5 * d - e)) /
             (6 * (left + middle + right));
}

// Smith-Waterman scores: a warp sweeps the antidiagonals of a read of 32 bases against its reference.
__global__ void align_reads(const uint8_t* reads, const uint8_t* references, int* scores, int length) {
  int pair = thread_number() / 32, lane = threadIdx.x % 32, base = reads[thread_number()];
  int score = 0, diagonal = 0, best = 0;
  for (int column = -lane; column < length + 31 - lane; column++) {
    int above = __shfl_up_sync(~0u, score, 1);
    if (lane == 0) above = 0;
    if (column >= 0 && column < length) {
      int match = base == references[pair * length + column] ? 2 : -3;
      score = max(max(diagonal + match, 0), max(above, score) - 2);
      best = max(best, score);
    }
    diagonal = above;
  }
  best = __reduce_max_sync(~0u, best);
  if (lane == 0) scores[pair] = best;
}

// Neutron transport: a material's cross-section sums those of its nuclides, interpolated in energy.
__global__ void look_up_cross_sections(const float* energies, const int* materials, const int* nuclides,
                                       const float* grid, const float2* tables, float2* out, int points) {
  int i = thread_number(), material = materials[i], low = 0, high = points - 1;
  float energy = fabsf(energies[i]);
  while (high - low > 1) (grid[(low + high) / 2] > energy ? high : low) = (low + high) / 2;
  float share = (energy - grid[low]) / (grid[high] - grid[low]);
  float2 sum = {};
  for (int n = 0; n < 4 + material; n++) {
    const float2* entry = tables + nuclides[material * 16 + n] * points + low;
    sum.x += entry[0].x + share * (entry[1].x - entry[0].x);
    sum.y += entry[0].y + share * (entry[1].y - entry[0].y);
  }
  out[i] = sum;
}

// Lattice QCD: each of a site's four links is multiplied by a complex 3 x 3 matrix, an element to a thread.
__global__ void multiply_links(const float2* __restrict__ links, const float2* __restrict__ factors,
                               float2* __restrict__ out, int sites) {
  int i = thread_number();
  if (i >= sites * 36) return;
  float2 sum = {};
  for (int k = 0; k < 3; k++) {
    float2 a = links[i / 3 * 3 + k], b = factors[i / 9 % 4 * 9 + k * 3 + i % 3];
    sum.x += a.x * b.x - a.y * b.y, sum.y += a.x * b.y + a.y * b.x;
  }
  out[i] = sum;
}

// A block prices an American put by rolling a binomial tree back to its root.
__global__ void roll_back_tree(const float* moneyness, float* prices, float jump, float up, float down) {
  __shared__ float values[2][128];
  int node = threadIdx.x;
  float spot = 100 + 20 * moneyness[blockIdx.x];
  spot *= expf(jump * (2 * node - 127));
  values[1][node] = fmaxf(100 - spot, 0);
  for (int level = 126; level >= 0; level--) {
    __syncthreads();
    const float* later = values[(level + 1) % 2];
    spot *= expf(jump);
    if (node <= level) values[level % 2][node] = fmaxf(up * later[node + 1] + down * later[node], 100 - spot);
  }
  if (node == 0) prices[blockIdx.x] = values[0][0];
}

struct Gas {
  float density, x, y, energy;

  __device__ Gas(const float* state, int cell, int cells)
      : density(state[cell]), x(state[cells + cell]), y(state[2 * cells + cell]), energy(state[3 * cells + cell]) {}
  __device__ float pressure() const { return 0.4f * (energy - 0.5f * (x * x + y * y) / density); }
  __device__ float sound() const { return sqrtf(1.4f * pressure() / density); }
};

// Rusanov fluxes of the Euler equations through the three faces of each cell of an unstructured mesh.
__global__ void euler_fluxes(const float* state, const int* neighbours, const float2* normals, float* out, int cells) {
  int cell = thread_number();
  if (cell >= cells) return;
  Gas a(state, cell, cells);
  float sums[4] = {}, p = a.pressure();
  for (int face = 0; face < 3; face++) {
    int other = neighbours[face * cells + cell];
    float2 n = normals[face * cells + cell];
    if (other < 0) {
      sums[1] += 2 * p * n.x, sums[2] += 2 * p * n.y;
      continue;
    }
    Gas b(state, other, cells);
    float q = b.pressure(), u = (a.x * n.x + a.y * n.y) / a.density, v = (b.x * n.x + b.y * n.y) / b.density;
    float speed = fmaxf(fabsf(u) + a.sound(), fabsf(v) + b.sound());
    sums[0] += a.density * u + b.density * v - speed * (b.density - a.density);
    sums[1] += a.x * u + b.x * v + (p + q) * n.x - speed * (b.x - a.x);
    sums[2] += a.y * u + b.y * v + (p + q) * n.y - speed * (b.y - a.y);
    sums[3] += (a.energy + p) * u + (b.energy + q) * v - speed * (b.energy - a.energy);
  }
  for (int i = 0; i < 4; i++) out[i * cells + cell] = sums[i] / 2;
}

double* doubles(size_t count) {
  return made<double>(count, [](size_t, uint32_t random) { return random / 2147483648.0 - 1; });
}

int main() {
  float *a = reals(1 << 22), *out = zeros<float>(1 << 22);
  double *u = doubles(1 << 21), *wide_out = zeros<double>(1 << 20);

  std::vector<int> cell_of;
  int* starts = made<int>(24 * 24 * 24 + 1, [&](size_t cell, uint32_t random) {
    int start = cell_of.size();
    if (cell < 24 * 24 * 24) cell_of.insert(cell_of.end(), 2 + random % 5, cell);
    return start;
  });
  int count = cell_of.size();
  float4* particles = made<float4>(count, [&](size_t i, uint32_t random) {
    int cell = cell_of[i];
    return float4{cell % 24 + (random & 255) / 256.f, cell / 24 % 24 + (random >> 8 & 255) / 256.f,
                  cell / 576 + (random >> 24) / 256.f, 1};
  });
  particle_density<<<(count + 127) / 128, 128>>>(particles, starts, out, count, 24);

  int8_t* spins = made<int8_t>(1 << 22, [](size_t, uint32_t random) { return random >> 31 ? 1 : -1; });
  flip_spins<<<8192, 256>>>(spins, spins + (1 << 21), a, 2048, 1024, 0.44f);
  conjugate_step<<<528, 256>>>(doubles(1000000), doubles(1000001), u, u + (1 << 20), wide_out, 0.3, 1000000);
  spectral_laplacian<<<1000, dim3(8, 8)>>>(doubles(512000), u, doubles(64), wide_out);
  reconstruct_faces<<<dim3(32, 96), dim3(32, 8)>>>(u, wide_out, 1024);

  uint8_t* bases = made<uint8_t>(1 << 19, [](size_t, uint32_t random) { return random >> 30; });
  align_reads<<<400, 128>>>(bases, bases + (1 << 16), (int*)out, 150);

  float* grid = made<float>(11303, [](size_t i, uint32_t) { return i / 11302.f; });
  look_up_cross_sections<<<512, 256>>>(a, indices(131072, 12), indices(192, 68), grid, (float2*)a, (float2*)out, 11303);
  multiply_links<<<9216, 128>>>((float2*)a, (float2*)reals(72), (float2*)out, 32768);
  roll_back_tree<<<512, 128>>>(a, out, 0.02f, 0.504f, 0.4956f);

  constexpr int cells = 200000;
  float* state = made<float>(4 * cells, [](size_t i, uint32_t random) {
    return random % 256 / 1024.f + (i < cells ? 1 : i < 3 * cells ? 0 : 2.5f);
  });
  int* neighbours = made<int>(3 * cells, [](size_t i, uint32_t random) {
    return random % 50 ? int((i + cells - 500 + (random >> 8) % 1000) % cells) : -1;
  });
  euler_fluxes<<<(cells + 191) / 192, 192>>>(state, neighbours, (float2*)a, out, cells);
  return cudaDeviceSynchronize();
}
