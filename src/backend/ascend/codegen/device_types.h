#pragma once

#include "backend/source/c_printer.h"
#include "scalar/promotion.h"

namespace tilefold::ascend {

/// The dtype's name in Ascend C.
inline std::string_view device_type(DType dtype) {
  if (!is_half(dtype)) return c_type(dtype);
  return dtype == DType::Float16 ? "half" : "bfloat16_t";
}

}  // namespace tilefold::ascend
