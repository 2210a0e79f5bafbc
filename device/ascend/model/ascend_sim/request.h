// One call, as the ascend-sim back end hands it to an emitted operator.

#pragma once

#include <stdint.h>

namespace tilefold {
struct DeviceLimits;
}  // namespace tilefold

namespace ascend_sim {

struct Request {
  const int64_t* shapes = nullptr;  ///< For each input its rank, and then its extents.
  uint32_t axes = 0;
  const long double* numbers = nullptr;
  uint8_t* const* arrays = nullptr;
  const tilefold::DeviceLimits* limits = nullptr;
  int64_t block_length = 0;

  void (*refuse)(const char* reason) = nullptr;  ///< Throws.
  void (*note_field)(void* context, int32_t stage, const char* name, int64_t value) = nullptr;
  void* context = nullptr;
};

}  // namespace ascend_sim
