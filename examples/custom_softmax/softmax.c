// softmax(x * scale) on one float32 tile, for the signature "ij,->ij".

#include <math.h>
#include <stdint.h>

static void softmax(const float* x, int64_t x_step, float* out, int64_t out_step, int64_t length, float scale) {
  float largest = -INFINITY;
  for (int64_t i = 0; i < length; ++i) largest = fmaxf(largest, x[i * x_step] * scale);
  float total = 0;
  for (int64_t i = 0; i < length; ++i) total += out[i * out_step] = expf(x[i * x_step] * scale - largest);
  for (int64_t i = 0; i < length; ++i) out[i * out_step] /= total;
}

// The scale has no dimensions, so the result's follow those of x.
static int softmax_along(int axis, void* const* data, const int64_t* shapes, const int64_t* strides) {
  const int other = 1 - axis;
  for (int64_t i = 0; i < shapes[other]; ++i) {
    softmax((const float*)data[0] + i * strides[other], strides[axis], (float*)data[2] + i * strides[2 + other],
            strides[2 + axis], shapes[axis], *(const float*)data[1]);
  }
  return 0;
}

int softmax_along_0(void* const* data, const int64_t* shapes, const int64_t* strides, const int64_t* ranks) {
  (void)ranks;
  return softmax_along(0, data, shapes, strides);
}

int softmax_along_1(void* const* data, const int64_t* shapes, const int64_t* strides, const int64_t* ranks) {
  (void)ranks;
  return softmax_along(1, data, shapes, strides);
}
