#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tilefold/export.h"
#include "tilefold/platform.h"
#include "tilefold/reduce.h"
#include "tilefold/view.h"

namespace tilefold {

/// How one kernel would run.
struct TILEFOLD_API KernelPlan {
  /// The plan as a few lines for people to read.
  std::string to_string() const;

  std::string name;
  std::string platform;
  std::string template_name;  ///< "base", "group" or "empty".
  std::string pattern;        ///< The canonical axes, such as "ARA".
  bool is_group = false;
  bool is_empty_tensor = false;
  std::vector<int64_t> axis_shape;
  std::vector<int64_t> axis_stride;  ///< In elements of the first operand.
  /// The other fields of TilingData, under the names that Ascend's reduction templates use.
  std::vector<std::pair<std::string, int64_t>> tiling_data;
  std::string order;  ///< The fixed order of accumulation, on a CPU.
  int64_t local_bytes = 0;
  int64_t workspace_bytes = 0;
  int64_t bytes_read = 0;
  int64_t bytes_written = 0;
  std::string ir;  ///< The kernel IR, printed.
  Spec result;
};

/// Plans a reduction and runs nothing. No view's data is read, so it may be null. Without a platform, the plan is
/// the one that a call would run under the current options.
TILEFOLD_API KernelPlan explain(Reduction reduction, const Spec& x, const ReduceArgs& args = {},
                                const std::optional<Platform>& platform = {});

}  // namespace tilefold
