// CUB's reductions and scan of float32, for benchmarks/gpu.py. Each gives CUDA's status.

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <cub/cub.cuh>

struct RowStart {
  __host__ __device__ int operator()(int row) const { return row * columns; }
  int columns;
};

extern "C" {

int cub_sum(void* scratch, size_t bytes, const float* x, float* y, int /*rows*/, int columns) {
  return cub::DeviceReduce::Sum(scratch, bytes, x, y, columns);
}

int cub_row_sums(void* scratch, size_t bytes, const float* x, float* y, int rows, int columns) {
  const auto starts = thrust::make_transform_iterator(thrust::counting_iterator<int>(0), RowStart{columns});
  return cub::DeviceSegmentedReduce::Sum(scratch, bytes, x, y, rows, starts, starts + 1);
}

int cub_cumsum(void* scratch, size_t bytes, const float* x, float* y, int /*rows*/, int columns) {
  return cub::DeviceScan::InclusiveSum(scratch, bytes, x, y, columns);
}
}
