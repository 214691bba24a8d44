struct Shape {
  __device__ virtual int area() const = 0;
};
struct Square : Shape {
  int side;
  __device__ Square(int side) : side(side) {}
  __device__ int area() const override { return side * side; }
};
template <class T> __device__ __noinline__ T twice(T x) { return 2 * x; }

extern __constant__ int scales[4];
extern __device__ int made;
__device__ Shape* new_rectangle(int width);
__global__ void finish(int* out);
