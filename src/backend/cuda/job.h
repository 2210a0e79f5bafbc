// A Job is a program as a list of kernel launches, each with its grid size and the words of its parameter. A call and
// an emitted launcher both follow it, so they cannot differ. A word may refer to something that only a call knows.
//
// `sum(x)` of a long vector is two launches. `fold_groups` writes each block's partial sum to the workspace, and
// `merge_groups` adds those up. The word for the address of `x` is {0, Buffer, 0}: offset 0 in the call's buffer 0.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/cuda/gpu.h"
#include "backend/cuda/plan/plain_first.h"
#include "backend/cuda/size.h"

namespace tilefold::cuda {

/// The alignment of the workspace, and of each buffer in it.
inline constexpr int64_t kAllocationAlignment = 256;

/// What a stage has found wrong with its data.
struct Failures {
  /// As in device/cuda/kit/scatter.h.
  static constexpr int kBadLabel = 62;

  uint64_t checks = 0;  ///< A bit for each that has failed.
  int64_t largest_label = 0;
};
inline constexpr int64_t kFailureBytes = sizeof(Failures);

/// 64 bits of a kernel's parameter: `value`, plus an address or a scalar that each call supplies.
struct Word {
  enum class Plus : uint8_t { Nothing, Buffer, Workspace, Scalar };

  Size value = 0;
  Plus plus = Plus::Nothing;
  int64_t index = 0;  ///< Which buffer or scalar.
};

struct Launch {
  /// A labelled group of words in the parameter, whose type is Arguments in device/cuda/kit/geometry.h.
  struct Field {
    std::string label;
    std::vector<Word> words;
  };

  int64_t word_count() const;
  LaunchSize size() const { return {blocks.hint(), threads, shared_bytes, cluster}; }

  std::string function;  ///< The template that it runs.
  int64_t stage = 0;     ///< The stage that it runs. Unused if the kernel is one launch.
  Size blocks;           ///< With open extents there may be none, and the launch is then left out.
  int64_t shared_bytes = 0;
  std::vector<Field> fields = {};
  /// A part of the workspace that must be zeros when it starts.
  Size cleared_offset = 0;
  Size cleared_bytes = 0;
  int64_t threads = kGpuThreads;
  int64_t cluster = 1;
  int64_t entry = 0;  ///< Among its part's kernels, in the order of their first launches.
};

/// The template in device/cuda/kit that runs the stage without splitting R: "map", "fold", "scan" or "custom".
const char* base_template(const Stage& stage);

/// The steps along an axis of the stage, and the points of several.
Size steps_along(const GpuStage& stage, const Axis& axis);
Size points_of(const GpuStage& stage, const std::vector<Axis>& axes);

struct Job {
  /// One kernel of the program.
  struct Part {
    GpuKernel kernel;
    std::vector<Launch> launches = {};
    std::vector<Word> addresses = {};  ///< The address of each operand of each stage.
  };

  /// Throws a ValueError if a launch would be past one of CUDA's limits. `is_unbounded` is as in GpuStage.
  Job(const Program& program, const FormulaOfProgram& formula, const Platform& platform,
      std::optional<int64_t> block_length, Advisor& advisor, bool is_unbounded = false);

  std::vector<Part> parts;
  /// The stages that have checks. The workspace begins with the Failures of each, which must start as zeros.
  std::vector<std::shared_ptr<const Stage>> checked;
  Size workspace_bytes = 0;
  /// Names for the formulas that several sizes share, each after those that it uses.
  std::vector<std::pair<std::string, Size>> definitions;
};

}  // namespace tilefold::cuda
