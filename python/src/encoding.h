// Kernels know only bools, integers and reals. NumPy's other numbers are *encoded* in those: a complex number as two
// floats, its *parts*, and a datetime64 or a timedelta64 as one int64.

#pragma once

#include <optional>

#include "numpy_api.h"
#include "tilefold/view.h"

namespace tilefold::python {

struct Encoding {
  bool operator==(const Encoding&) const = default;

  DType part = DType::Bool;
  int8_t part_count = 1;
  int16_t type_number = 0;  ///< NumPy's.
  int32_t time_unit = 0;
  int32_t time_multiple = 0;
};

/// Nothing for a dtype that kernels take as it is, or not at all.
std::optional<Encoding> encoding_of(PyArray_Descr* descr);
std::optional<Encoding> encoding_of(nb::handle dtype);

/// An uninitialised `ndarray` of an encoded dtype. Its strides must be dense for whole elements.
nb::object new_encoded_array(nb::handle dtype, const Spec& layout, int64_t place);

}  // namespace tilefold::python
