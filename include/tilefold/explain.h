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

/// One visit to every point of a space, and how its operations are cut into vector functions.
struct SweepPlan {
  std::string name;
  std::vector<int64_t> shape = {};
  std::vector<int64_t> reduced = {};
  std::vector<std::vector<std::string>> chains = {};
  int64_t peak_buffers = 0;
};

/// A value that a kernel takes from an earlier one through main memory.
struct CutPlan {
  std::string value;
  int64_t bytes = 0;
  std::string reason;
};

/// How one kernel would run. If it has several reductions in turn, the axes and the tiling are those of the first.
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
  std::string order;           ///< The fixed order of accumulation, on a CPU or a GPU.
  int64_t local_capacity = 0;  ///< The platform's local memory, per core.
  int64_t local_bytes = 0;
  int64_t workspace_bytes = 0;
  int64_t bytes_read = 0;
  int64_t bytes_written = 0;
  std::string ir;      ///< The kernel IR, printed.
  std::string source;  ///< On a GPU: the CUDA C++, less the headers that `emit` writes.
  Spec result;         ///< The last array that the kernel stores.
  /// For a kernel of several stages: "resident" if they share a tile in local memory, or else "streaming".
  /// It is "pipelined" for any kernel that takes turns with its neighbours, a row at a time, and "held" for any whose
  /// rows stay in a GPU's registers.
  std::string form;
  std::vector<SweepPlan> sweeps;
  std::vector<CutPlan> cuts;
  std::optional<int64_t> block_length;                      ///< The block length of its first scan.
  std::vector<std::string> reasons;                         ///< Why it has this template and form.
  std::vector<std::pair<std::string, int64_t>> local_uses;  ///< What `local_bytes` is made of.
  /// The number of tiles for each core. On a CPU, a core that finishes early takes over tiles from the others.
  std::vector<int64_t> core_tiles;
  /// For a custom operation: how many sub-blocks, threads or blocks share it. If only one, `fallback_reason` says why.
  std::optional<int64_t> sub_blocks;
  std::string fallback_reason;
  bool is_tuned = false;
  bool is_scan = false;  ///< Whether the axes and the tiling are a scan's.
  /// On a CPU: the loop form of each stage, such as "along rows, 4 streams". It is empty for a stage without outputs.
  std::vector<std::string> loop_forms;
};

/// Plans a reduction and runs nothing. No view's data is read, so it may be null. Without a platform, the plan is
/// the one that a call would run under the current options.
TILEFOLD_API KernelPlan explain(Reduction reduction, const Spec& x, const ReduceArgs& args = {},
                                const std::optional<Platform>& platform = {});

}  // namespace tilefold
