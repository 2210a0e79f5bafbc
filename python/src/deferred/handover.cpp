#include "handover.h"

#include <algorithm>

#include "../arrays.h"
#include "flush.h"

namespace tilefold::python::deferred {
namespace {

constexpr int64_t kTinyElements = 4096;

/// What matters here of a NumPy array, whether it is deferred or plain.
struct Sizes {
  int64_t rank = 0;
  int64_t size = 0;
  int64_t rows = 1;
  int64_t item_bytes = 0;
};

Sizes sizes_of(PyObject* array) {
  if (const Handle* const handle = as_handle(array)) {
    const Value& value = *handle->value;
    return {value.view.rank(), value.size(), value.view.rank() > 0 ? value.view.shape[0] : 1, value.item_bytes};
  }
  PyArrayObject* const plain = as_ndarray(array);
  return {PyArray_NDIM(plain), PyArray_SIZE(plain), PyArray_NDIM(plain) > 0 ? PyArray_DIM(plain, 0) : 1,
          PyArray_ITEMSIZE(plain)};
}

/// Indexing picks about a row for each index, however many rows there are.
int64_t elements_picked(const Operands& operands) {
  int64_t indices = 0;
  for (size_t i = 1; i < operands.arrays().size(); ++i)
    indices = std::max(indices, sizes_of(operands.arrays()[i]).size);
  if (indices == 0) return 0;
  const Sizes table = sizes_of(operands.arrays()[0]);
  return indices * (table.size / std::max<int64_t>(table.rows, 1));
}

}  // namespace

bool is_better_left_to_numpy(const Scope& scope, const Callee& callee, const Operands& operands) {
  bool has_pending = false;
  for (const Handle* handle : operands.handles()) {
    if (handle->value->library) return false;
    has_pending = has_pending || !handle->value->is_on_host();
  }
  bool has_half = false;
  int64_t rank = 0;
  int64_t largest = 0;
  for (PyObject* const array : operands.arrays()) {
    const Sizes sizes = sizes_of(array);
    has_half = has_half || sizes.item_bytes == 2;
    rank = std::max(rank, sizes.rank);
    largest = std::max(largest, sizes.size);
  }
  if (scope.has_churn() && largest <= kSmallElements) return true;
  if (has_pending) return false;
  if (rank == 0) return true;
  if (callee.only_moves && !scope.is_strict && !scope.on_flush)
    return (callee.reading == Reading::Index ? elements_picked(operands) : largest) <= kTinyElements;
  const bool has_plain = operands.arrays().size() > operands.handles().size();
  return scope.is_looping() && callee.is_exact && has_plain && !has_half && largest <= kTinyElements;
}

}  // namespace tilefold::python::deferred
