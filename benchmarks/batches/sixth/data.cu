// Kernels for tables, text, graphs and images.
#include "../common.cuh"

// A round of connected components: each vertex takes the least label among itself and its neighbours.
__global__ void propagate_labels(const int* starts, const int* targets, const int* labels, int* next, int* changes,
                                 int vertices) {
  int vertex = thread_number(), changed = 0;
  if (vertex < vertices) {
    int least = labels[vertex];
    for (int edge = starts[vertex]; edge < starts[vertex + 1]; edge++) least = min(least, labels[targets[edge]]);
    next[vertex] = least;
    changed = least != labels[vertex];
  }
  changed = __syncthreads_count(changed);
  if (threadIdx.x == 0) atomicAdd(changes, changed);
}

// Uniform random walks on a graph, one to a thread.
__global__ void walk_graph(const int* __restrict__ starts, const int* __restrict__ targets, int* __restrict__ paths,
                           int walks, int steps) {
  int walk = thread_number(), vertex = walk;
  if (walk >= walks) return;
  unsigned state = walk * 2654435761u + 1;
  for (int step = 0; step < steps; step++) {
    state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    int first = starts[vertex], degree = starts[vertex + 1] - first;
    paths[step * walks + walk] = vertex = targets[first + state % degree];
  }
}

// It sets four bits of a Bloom filter for each key, all in one word.
__global__ void fill_bloom_filter(const uint64_t* keys, unsigned long long* filter, int count, unsigned words) {
  for (int i = thread_number(); i < count; i += gridDim.x * blockDim.x) {
    uint64_t hash = keys[i], bits = 0;
    hash = (hash ^ hash >> 33) * 0xff51afd7ed558ccdull;
    hash = (hash ^ hash >> 33) * 0xc4ceb9fe1a85ec53ull;
    for (int bit = 0; bit < 4; bit++) bits |= 1ull << (hash >> 6 * bit & 63);
    atomicOr(filter + __umulhi(hash >> 32, words), bits);
  }
}

__device__ void quarter_round(unsigned& a, unsigned& b, unsigned& c, unsigned& d) {
  auto rotate = [](unsigned x, int by) { return x << by | x >> (32 - by); };
  a += b, d = rotate(d ^ a, 16), c += d, b = rotate(b ^ c, 12);
  a += b, d = rotate(d ^ a, 8), c += d, b = rotate(b ^ c, 7);
}

// ChaCha20: a thread encrypts 64 bytes in place.
__global__ void encrypt_blocks(uint4* text, const unsigned* __restrict__ initial) {
  unsigned start[16], x[16];
  for (int i = 0; i < 16; i++) x[i] = start[i] = i == 12 ? thread_number() : initial[i];
  for (int round = 0; round < 10; round++) {
    for (int i = 0; i < 4; i++) quarter_round(x[i], x[4 + i], x[8 + i], x[12 + i]);
    for (int i = 0; i < 4; i++) quarter_round(x[i], x[4 + (i + 1) % 4], x[8 + (i + 2) % 4], x[12 + (i + 3) % 4]);
  }
  for (int i = 0; i < 16; i++) x[i] += start[i];
  text += thread_number() * 4;
  for (int i = 0; i < 4; i++) {
    uint4 v = text[i];
    text[i] = {v.x ^ x[4 * i], v.y ^ x[4 * i + 1], v.z ^ x[4 * i + 2], v.w ^ x[4 * i + 3]};
  }
}

// SQL's LIKE '%word%' on a column of strings, giving a bit for each row.
__global__ void contains_word(const char* text, const int* starts, const char* word, int length, unsigned* matches) {
  int row = thread_number();
  bool found = false;
  for (int at = starts[row], last = starts[row + 1] - length; at <= last && !found; at++) {
    int same = 0;
    while (same < length && text[at + same] == word[same]) same++;
    found = same == length;
  }
  unsigned bits = __ballot_sync(~0u, found);
  if (row % 32 == 0) matches[row / 32] = bits;
}

// Distances to product-quantised vectors of 16 bytes, through a query's table in shared memory.
__global__ void scan_codes(const uint4* __restrict__ codes, const float* __restrict__ tables,
                           float* __restrict__ distances, int count) {
  __shared__ float table[16 * 256];
  for (int i = threadIdx.x; i < 16 * 256; i += blockDim.x) table[i] = tables[blockIdx.y * 16 * 256 + i];
  __syncthreads();
  for (int i = thread_number(); i < count; i += gridDim.x * blockDim.x) {
    uint4 code = codes[i];
    unsigned words[] = {code.x, code.y, code.z, code.w};
    float sum = 0;
    for (int part = 0; part < 16; part++) sum += table[part * 256 + (words[part / 4] >> part % 4 * 8 & 255)];
    distances[blockIdx.y * count + i] = sum;
  }
}

struct Split {
  int feature;
  float value;  // a threshold, or a leaf's score
};

// A row's score under boosted trees, which are complete and stored in heap order.
__global__ void score_forest(const float* __restrict__ rows, const Split* __restrict__ forest,
                             float* __restrict__ scores, int features, int trees, int depth) {
  const float* row = rows + thread_number() * features;
  float sum = 0;
  for (int tree = 0; tree < trees; tree++, forest += 2 << depth) {
    int node = 1;
    for (int level = 0; level < depth; level++) node = 2 * node + (row[forest[node].feature] > forest[node].value);
    sum += forest[node].value;
  }
  scores[thread_number()] = 1 / (1 + expf(-sum));
}

// Harris's corner response, from gradients that a block keeps for its tile and a halo.
__global__ void corner_response(const uint8_t* image, float* response, int width, int height) {
  __shared__ float2 gradients[18][34];
  auto pixel = [=](int x, int y) { return image[min(max(y, 0), height - 1) * width + min(max(x, 0), width - 1)]; };
  int left = blockIdx.x * 32, top = blockIdx.y * 16;
  for (int i = threadIdx.y * 32 + threadIdx.x; i < 18 * 34; i += 512) {
    int x = left + i % 34 - 1, y = top + i / 34 - 1;
    gradients[i / 34][i % 34] = {float(pixel(x + 1, y) - pixel(x - 1, y)), float(pixel(x, y + 1) - pixel(x, y - 1))};
  }
  __syncthreads();
  float xx = 0, xy = 0, yy = 0;
  for (int tap = 0; tap < 9; tap++) {
    float2 g = gradients[threadIdx.y + tap / 3][threadIdx.x + tap % 3];
    xx += g.x * g.x, xy += g.x * g.y, yy += g.y * g.y;
  }
  response[(top + threadIdx.y) * width + left + threadIdx.x] = xx * yy - xy * xy - 0.04f * (xx + yy) * (xx + yy);
}

// Stereo matching: the disparity at which two census signatures differ in the fewest bits.
__global__ void best_disparity(const unsigned* __restrict__ left, const unsigned* __restrict__ right,
                               uint8_t* __restrict__ disparities, int width, int range) {
  int x = thread_number(), i = blockIdx.y * width + x, least = 33, best = 0;
  if (x >= width) return;
  for (int shift = 0; shift < range && shift <= x; shift++) {
    int cost = __popc(left[i] ^ right[i - shift]);
    if (cost < least) least = cost, best = shift;
  }
  disparities[i] = best;
}

// A pass of jump flooding: each pixel takes the nearest seed that it or eight distant pixels know of.
__global__ void jump_flood(const short2* __restrict__ seeds, short2* __restrict__ next, int side, int jump) {
  int x = thread_number(), y = blockIdx.y * blockDim.y + threadIdx.y, least = INT32_MAX;
  short2 best = {-1, -1};
  for (int down = y - jump; down <= y + jump; down += jump)
    for (int across = x - jump; across <= x + jump; across += jump) {
      if (down < 0 || down >= side || across < 0 || across >= side) continue;
      short2 seed = seeds[down * side + across];
      int distance = (seed.x - x) * (seed.x - x) + (seed.y - y) * (seed.y - y);
      if (seed.x >= 0 && distance < least) least = distance, best = seed;
    }
  next[y * side + x] = best;
}

unsigned* words(size_t count) {
  return made<unsigned>(count, [](size_t, uint32_t random) { return random; });
}

int main() {
  int* out = zeros<int>(1 << 22);
  unsigned* noise = words(1 << 22);

  constexpr int vertices = 150000;
  int edges = 0;
  int* starts = made<int>(vertices + 1, [&](size_t, uint32_t random) {
    return edges += 1 + (random >> 8) % (random % 16 ? 10 : 60);
  });
  int *targets = indices(edges, vertices), *labels = made<int>(vertices, [](size_t i, uint32_t) { return i; });
  propagate_labels<<<(vertices + 255) / 256, 256>>>(starts, targets, labels, out, zeros<int>(1), vertices);
  walk_graph<<<157, 128>>>(starts, targets, out, 20000, 16);
  fill_bloom_filter<<<1024, 256>>>((uint64_t*)noise, zeros<unsigned long long>(250000), 1000000, 250000);
  encrypt_blocks<<<512, 256>>>((uint4*)words(1 << 21), noise);

  int letters = 0;
  int* offsets = made<int>(65537, [&](size_t, uint32_t random) { return letters += 10 + random % 50; });
  char* text = made<char>(letters, [](size_t, uint32_t random) { return 'a' + random % 20; });
  contains_word<<<256, 256>>>(text, offsets, text, 4, (unsigned*)out);

  float* values = reals(1 << 20);
  scan_codes<<<dim3(32, 8), 512>>>((uint4*)noise, values, (float*)out, 200000);
  Split* forest = made<Split>(20 * 128, [](size_t, uint32_t random) {
    return Split{int(random % 28), (random >> 16) / 65536.f - 0.5f};
  });
  score_forest<<<256, 128>>>(values, forest, (float*)out, 28, 20, 6);
  corner_response<<<dim3(40, 45), dim3(32, 16)>>>((uint8_t*)noise, (float*)out, 1280, 720);
  best_disparity<<<dim3(5, 480), 128>>>(noise, noise + (1 << 20), (uint8_t*)out, 640, 64);
  short2* seeds = made<short2>(768 * 768, [](size_t i, uint32_t random) {
    return random % 8 ? short2{-1, -1} : short2{short(i % 768), short(i / 768)};
  });
  jump_flood<<<dim3(48, 48), dim3(16, 16)>>>(seeds, (short2*)out, 768, 32);
  return cudaDeviceSynchronize();
}
