// Fluids, particles, rays, solvers and graphs.
#include "../common.cuh"

// A cell holds its depth and its two momenta. `n` is the direction across the face.
__device__ float3 face_flux(float3 left, float3 right, float2 n) {
  auto speed = [=](float3 q) { return (q.y * n.x + q.z * n.y) / q.x; };
  auto flux = [=](float3 q) {
    float pressure = 4.905f * q.x * q.x;
    return float3{q.x * speed(q), q.y * speed(q) + pressure * n.x, q.z * speed(q) + pressure * n.y};
  };
  float wave = fmaxf(fabsf(speed(left)) + sqrtf(9.81f * left.x), fabsf(speed(right)) + sqrtf(9.81f * right.x));
  float3 a = flux(left), b = flux(right);
  return {(a.x + b.x - wave * (right.x - left.x)) / 2, (a.y + b.y - wave * (right.y - left.y)) / 2,
          (a.z + b.z - wave * (right.z - left.z)) / 2};
}

__global__ void shallow_water(const float3* __restrict__ in, float3* __restrict__ out, int pitch, float rate) {
  int i = (blockIdx.y * blockDim.y + threadIdx.y + 1) * pitch + thread_number() + 1;
  float3 own = in[i], west = face_flux(in[i - 1], own, {1, 0}), east = face_flux(own, in[i + 1], {1, 0});
  float3 south = face_flux(in[i - pitch], own, {0, 1}), north = face_flux(own, in[i + pitch], {0, 1});
  out[i] = {own.x - rate * (east.x - west.x + north.x - south.x), own.y - rate * (east.y - west.y + north.y - south.y),
            own.z - rate * (east.z - west.z + north.z - south.z)};
}

// Two chemicals react and diffuse on a torus. A tile and its halo pass through shared memory.
__global__ void react_and_diffuse(const float2* in, float2* out, int side, float feed, float kill) {
  __shared__ float2 tile[18][18];
  for (int i = threadIdx.y * 16 + threadIdx.x; i < 18 * 18; i += 256) {
    int down = (blockIdx.y * 16 + i / 18 - 1) & side - 1, across = (blockIdx.x * 16 + i % 18 - 1) & side - 1;
    tile[i / 18][i % 18] = in[down * side + across];
  }
  __syncthreads();
  int x = threadIdx.x + 1, y = threadIdx.y + 1;
  float2 c = tile[y][x], w = tile[y][x - 1], e = tile[y][x + 1], s = tile[y - 1][x], n = tile[y + 1][x];
  float reaction = c.x * c.y * c.y;
  out[(blockIdx.y * 16 + threadIdx.y) * side + thread_number()] = {
      c.x + 0.16f * (w.x + e.x + s.x + n.x - 4 * c.x) - reaction + feed * (1 - c.x),
      c.y + 0.08f * (w.y + e.y + s.y + n.y - 4 * c.y) + reaction - (feed + kill) * c.y};
}

// Each particle shares its charge among the eight nodes around it.
__global__ void deposit_charge(const float4* particles, float* grid, int count, int side) {
  if (thread_number() >= count) return;
  float4 p = particles[thread_number()];
  float x = (p.x + 1) * 0.499f * (side - 1), y = (p.y + 1) * 0.499f * (side - 1), z = (p.z + 1) * 0.499f * (side - 1);
  auto share = [](float place, int upper) { return upper ? place - floorf(place) : 1 - (place - floorf(place)); };
  for (int k = 0; k < 2; k++)
    for (int j = 0; j < 2; j++)
      for (int i = 0; i < 2; i++)
        atomicAdd(&grid[((int(z) + k) * side + int(y) + j) * side + int(x) + i],
                  p.w * share(x, i) * share(y, j) * share(z, k));
}

__device__ float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ float3 along(float3 from, float3 way, float t) {
  return {from.x + t * way.x, from.y + t * way.y, from.z + t * way.z};
}

// A ray is reflected among spheres until it escapes, or three times at most.
__global__ void trace_spheres(const float4* __restrict__ spheres, float* image, int count, int width, int height) {
  int x = thread_number(), y = blockIdx.y * blockDim.y + threadIdx.y;
  float3 origin = {}, ray = {(x - width / 2.0f) / height, (y - height / 2.0f) / height, 1};
  ray = along({}, ray, rsqrtf(dot(ray, ray)));
  float light = 0, strength = 1;
  for (int bounce = 0; bounce < 3; bounce++, strength *= 0.5f) {
    float nearest = 1e30f;
    int hit = -1;
    for (int i = 0; i < count; i++) {
      float4 s = spheres[i];
      float3 to = {s.x - origin.x, s.y - origin.y, s.z - origin.z};
      float middle = dot(to, ray), inside = middle * middle - dot(to, to) + s.w * s.w;
      if (inside < 0) continue;
      if (float t = middle - sqrtf(inside); t > 1e-3f && t < nearest) nearest = t, hit = i;
    }
    if (hit < 0) break;
    float4 s = spheres[hit];
    origin = along(origin, ray, nearest);
    float3 normal = along({}, along(origin, {s.x, s.y, s.z}, -1), 1 / s.w);
    light += strength * fmaxf(dot(normal, {0.58f, 0.58f, -0.58f}), 0);
    ray = along(ray, normal, -2 * dot(ray, normal));
  }
  image[y * width + x] = powf(light, 1 / 2.2f);
}

// Tomography: a pixel gathers the detector's reading at each angle.
__global__ void back_project(const float* __restrict__ sinogram, const float2* __restrict__ directions, float* image,
                             int side, int angles, int detectors) {
  int x = thread_number(), y = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int angle = 0; angle < angles; angle++) {
    float place = (x - side / 2) * directions[angle].x + (y - side / 2) * directions[angle].y + detectors / 2;
    int cell = floorf(place);
    const float* reading = sinogram + angle * detectors + cell;
    if (cell >= 0 && cell < detectors - 1) sum += reading[0] + (place - cell) * (reading[1] - reading[0]);
  }
  image[y * side + x] = sum * 3.14159265f / angles;
}

// The method of conjugate gradients: it advances the solution and the residual, whose squared norm it sums.
__global__ void advance_solution(double* x, double* residual, const double* direction, const double* product,
                                 double step, double* norm, int count) {
  double sum = 0;
  for (int i = thread_number(); i < count; i += gridDim.x * blockDim.x) {
    x[i] += step * direction[i];
    double left = residual[i] -= step * product[i];
    sum += left * left;
  }
  for (int distance = 16; distance; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(norm, sum);
}

// A sparse matrix of 3 x 3 blocks, as in elasticity, with a thread for each row.
__global__ void block_sparse_product(const int* __restrict__ starts, const int* __restrict__ columns,
                                     const double* __restrict__ blocks, const double* __restrict__ x, double* y,
                                     int rows) {
  int row = thread_number();
  if (row >= rows) return;
  double sum = 0;
  for (int block = starts[row / 3]; block < starts[row / 3 + 1]; block++)
    for (int j = 0; j < 3; j++) sum += blocks[block * 9 + row % 3 * 3 + j] * x[columns[block] * 3 + j];
  y[row] = sum;
}

// A block factors one matrix of 16 x 16.
__global__ void cholesky_16(float* matrices) {
  __shared__ float a[16][17];
  int column = threadIdx.x, row = threadIdx.y, i = blockIdx.x * 256 + row * 16 + column;
  a[row][column] = matrices[i];
  for (int k = 0; k < 16; k++) {
    __syncthreads();
    if (row == k && column == k) a[k][k] = sqrtf(a[k][k]);
    __syncthreads();
    if (column == k && row > k) a[row][k] /= a[k][k];
    __syncthreads();
    if (column > k && row >= column) a[row][column] -= a[row][k] * a[column][k];
  }
  matrices[i] = row >= column ? a[row][column] : 0;
}

// An ensemble of damped, driven pendulums, by the midpoint method.
__global__ void swing_pendulums(double2* states, int count, int steps, double dt) {
  if (thread_number() >= count) return;
  auto slope = [](double2 s, double t) { return double2{s.y, -0.2 * s.y - sin(s.x) + 1.1 * cos(0.67 * t)}; };
  double2 s = states[thread_number()];
  for (int step = 0; step < steps; step++) {
    double2 first = slope(s, step * dt);
    double2 second = slope({s.x + dt / 2 * first.x, s.y + dt / 2 * first.y}, (step + 0.5) * dt);
    s.x += dt * second.x, s.y += dt * second.y;
  }
  states[thread_number()] = s;
}

// A thread takes an edge, and merges the sorted neighbours of its two ends.
__global__ void count_triangles(const int* starts, const int* sources, const int* targets, int* triangles, int edges) {
  int edge = thread_number();
  if (edge >= edges) return;
  int u = sources[edge], v = targets[edge], i = starts[u], j = starts[v], found = 0;
  while (i < starts[u + 1] && j < starts[v + 1]) {
    int a = targets[i], b = targets[j];
    found += a == b, i += a <= b, j += b <= a;
  }
  if (found) atomicAdd(&triangles[u], found);
}

template <class T>
T* uploaded(const std::vector<T>& values) {
  return made<T>(values.size(), [&](size_t i, uint32_t) { return values[i]; });
}

// Each vertex has 4 to 19 neighbours, in order, most of them near it.
struct Graph {
  int *starts, *sources, *targets, edges;

  explicit Graph(int vertices) {
    std::vector<int> firsts = {0}, from, to;
    uint32_t state = 1;
    auto random = [&] { return (state = state * 1664525 + 1013904223) >> 16; };
    for (int vertex = 0; vertex < vertices; vertex++) {
      int neighbour = std::max(vertex - 200, 0);
      for (int left = 4 + random() % 16; left && (neighbour += 1 + random() % 60) < vertices; left--)
        from.push_back(vertex), to.push_back(neighbour);
      firsts.push_back(to.size());
    }
    starts = uploaded(firsts), sources = uploaded(from), targets = uploaded(to), edges = to.size();
  }
};

int main() {
  float *a = reals(1 << 21), *out = zeros<float>(1 << 22);
  float* water = made<float>(3 * 514 * 386, [](size_t i, uint32_t random) { return (i % 3 ? 0 : 2) + random * 1e-10; });
  shallow_water<<<dim3(16, 48), dim3(32, 8)>>>((float3*)water, (float3*)out, 514, 0.05f);
  react_and_diffuse<<<dim3(64, 64), dim3(16, 16)>>>((float2*)a, (float2*)out, 1024, 0.035f, 0.065f);
  deposit_charge<<<782, 256>>>((float4*)a, zeros<float>(96 * 96 * 96), 200000, 96);
  float4* spheres = made<float4>(16, [](size_t, uint32_t random) {
    return float4{(random & 255) / 25.0f - 5, (random >> 8 & 255) / 36.0f - 3.5f, 7 + (random >> 16 & 255) / 50.0f,
                  0.4f + (random >> 24) / 300.0f};
  });
  trace_spheres<<<dim3(60, 40), dim3(8, 8)>>>(spheres, out, 16, 480, 320);
  float2* ways = made<float2>(90, [](size_t i, uint32_t) { return float2{cosf(i * 0.0349f), sinf(i * 0.0349f)}; });
  back_project<<<dim3(14, 14), dim3(16, 16)>>>(a, ways, out, 224, 90, 300);

  auto doubles = [](size_t count) {
    return made<double>(count, [](size_t, uint32_t random) { return random / 2147483648.0 - 1; });
  };
  const int unknowns = 1000000;
  double *v = doubles(4 * unknowns), *w = doubles(unknowns);
  advance_solution<<<1024, 256>>>(v, v + unknowns, v + 2 * unknowns, v + 3 * unknowns, 0.3, zeros<double>(1), unknowns);
  Graph mesh(30000);
  block_sparse_product<<<704, 128>>>(mesh.starts, mesh.targets, doubles(9 * mesh.edges), w, v, 90000);
  auto definite = [](size_t i, uint32_t random) { return (i % 256 % 17 ? 0 : 16) + random * 2e-10; };
  cholesky_16<<<800, dim3(16, 16)>>>(made<float>(800 * 256, definite));
  swing_pendulums<<<79, 128>>>((double2*)w, 10000, 40, 0.05);
  count_triangles<<<(mesh.edges + 255) / 256, 256>>>(mesh.starts, mesh.sources, mesh.targets, zeros<int>(30000),
                                                     mesh.edges);
  return cudaDeviceSynchronize();
}
