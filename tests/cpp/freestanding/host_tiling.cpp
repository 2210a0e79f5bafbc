// Compiled as an operator's host code would be: C++17, without exceptions or the C++ library's headers.

#include "backend/ascend/plan/device_model.h"

// NOLINTNEXTLINE(misc-use-internal-linkage): unused code would not be compiled.
tilefold::TilingData solve_for_host(const int64_t* extents, int rank, const tilefold::DeviceLimits& limits,
                                    const tilefold::DeviceNeeds& needs) {
  const tilefold::DeviceModel model(extents, rank, limits, needs);
  return model.describe(tilefold::solver::Solver(model).balanced().point);
}
