#include "tilefold/view.h"

#include <algorithm>
#include <cstring>

#include "shape/memory.h"
#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/text.h"
#include "tilefold/array.h"

namespace tilefold {
namespace {

void check_shape(const Dims& shape) {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    fail<ValueError>("the shape {} has a negative extent", tuple_text(shape));
  }
}

}  // namespace

Spec::Spec(DType dtype, const Dims& shape) : Spec(dtype, shape, shape) {
  int64_t stride = bytes_of(dtype);
  for (int64_t axis = rank(); axis-- > 0;) {
    stride_bytes[axis] = stride;
    stride = checked_mul(stride, std::max<int64_t>(shape[axis], 1));
  }
}

Spec::Spec(DType dtype, const Dims& shape, const Dims& stride_bytes)
    : dtype(dtype), shape(shape), stride_bytes(stride_bytes) {
  check();
}

void Spec::check() const {
  check_shape(shape);
  if (stride_bytes.size() != rank()) {
    fail<ValueError>("the strides {} do not fit the shape {}", tuple_text(stride_bytes), tuple_text(shape));
  }
}

int64_t Spec::size() const { return checked_product(shape); }

Spec detail::spec_of_range(DType dtype, int64_t size, const Dims& shape) {
  const Spec spec(dtype, shape);
  if (spec.size() != size) fail<ValueError>("{} elements do not have the shape {}", size, tuple_text(shape));
  return spec;
}

Spec detail::spec_of_range(DType dtype, int64_t size, const Dims& shape, const Dims& stride_elems) {
  Spec spec(dtype, shape, stride_elems);
  int64_t last = 0;
  for (int64_t axis = 0; axis < spec.rank(); ++axis) {
    last += checked_mul(shape[axis] - 1, stride_elems[axis]);
    spec.stride_bytes[axis] = checked_mul(stride_elems[axis], bytes_of(dtype));
  }
  // The range is contiguous, so strides that do not end at its last element cannot be in elements.
  if (spec.size() != size || (size > 0 && last != size - 1)) {
    fail<ValueError>("{} contiguous elements do not have the shape {} and the strides {}; use View(data, Spec(...))",
                     size, tuple_text(shape), tuple_text(stride_elems));
  }
  return spec;
}

Dims detail::element_strides(const View& array, DType as) {
  if (array.device.is_cuda()) throw TypeError("the array is on a GPU; copy it to the host to read its elements");
  if (as != array.dtype) fail<TypeError>("a {} array was read as {}", name_of(array.dtype), name_of(as));
  if (array.byte_swapped) throw TypeError("the array's bytes are swapped; read it with `item`");
  Dims strides = array.stride_bytes;
  bool is_aligned = reinterpret_cast<uintptr_t>(array.data) % bytes_of(as) == 0;
  for (int64_t axis = 0; axis < array.rank(); ++axis) {
    is_aligned = is_aligned && (strides[axis] % bytes_of(as) == 0 || array.shape[axis] <= 1);
    strides[axis] /= bytes_of(as);
  }
  if (!is_aligned) throw ValueError("the array's elements are not aligned; read them with `item`");
  return strides;
}

void detail::expect_rank(const Spec& array, int64_t rank) {
  if (array.rank() != rank)
    fail<ValueError>("an array of shape {} was read with {}", tuple_text(array.shape), counted(rank, "dimension"));
}

void detail::expect_forward(const Spec& array, const char* library) {
  if (std::ranges::any_of(array.stride_bytes, [](int64_t stride) { return stride < 0; }))
    fail<ValueError>("the strides {} run backwards, which {} cannot follow", tuple_text(array.stride_bytes), library);
}

void detail::expect_row_major(const Spec& array) {
  if (array.size() == 0 || has_same_layout(array, Spec(array.dtype, array.shape))) return;
  fail<ValueError>("an array of shape {} with strides {} is not dense and row-major; read it with `as`",
                   tuple_text(array.shape), tuple_text(array.stride_bytes));
}

void Array::read(DType as, const Dims& index, void* value) const {
  if (device.is_cuda()) throw TypeError("the array is on a GPU; copy it to the host to read an element");
  if (as != dtype) fail<TypeError>("an element of a {} array was read as {}", name_of(dtype), name_of(as));
  if (!std::ranges::equal(index, shape, [](int64_t at, int64_t extent) { return at >= 0 && at < extent; })) {
    fail<ValueError>("the index {} is outside the shape {}", tuple_text(index), tuple_text(shape));
  }
  const auto* element = static_cast<const std::byte*>(data);
  for (int64_t axis = 0; axis < rank(); ++axis) element += index[axis] * stride_bytes[axis];
  auto* bytes = static_cast<std::byte*>(value);
  std::memcpy(bytes, element, bytes_of(dtype));
  if (byte_swapped) std::reverse(bytes, bytes + bytes_of(dtype));
}

}  // namespace tilefold
