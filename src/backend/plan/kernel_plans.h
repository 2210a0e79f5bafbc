// Builds the public KernelPlan for `explain`. A back end reports how it has tiled each stage, and this adds what is the
// same everywhere: the traffic to memory, the load of each core, the fusion cuts, and the reasons in words.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backend/plan/tiling.h"
#include "kernel/program.h"
#include "tilefold/explain.h"

namespace tilefold {

/// One stage of a kernel, as a planner has tiled it.
struct StageReport {
  Layout layout;
  std::vector<int64_t> axis_stride;  ///< In elements of the first operand.
  Tiling tiling;
  std::string order;
  std::vector<SweepPlan> sweeps;
};

/// The stride of the first operand along each canonical axis, in elements of `dtype`.
std::vector<int64_t> axis_strides_of(const Layout& layout, DType dtype);

/// The name and the axes of one of the stage's sweeps. The back end adds the vector functions, if it has any.
SweepPlan outline_of(const Stage& stage, const Sweep& sweep);

/// The reasons that differ from one back end to another.
struct ReasonTexts {
  /// How several cores share one run of a scan. It follows "1 A chunk cannot keep 8 cores evenly busy, so".
  std::string_view split_scan = {};
  /// Why a long scan leaves cores idle, for a back end that never splits one.
  std::string_view unsplit_scan = {};
  /// Why only one core runs a custom operation that could be split.
  std::string_view unshared_body = "its shape is too small for a second tile";
};

/// It refers to its arguments.
class KernelSummarizer {
 public:
  KernelSummarizer(const Program& program, const Platform& platform, const ReasonTexts& texts)
      : program_(program), platform_(platform), texts_(texts) {}

  /// `stages` has a report for each stage, or a single one for them all. `kept_bytes` is the local memory that holds
  /// values between the stages.
  KernelPlan summarize(const Kernel& kernel, const std::vector<StageReport>& stages, bool is_resident,
                       int64_t kept_bytes = 0) const;
  /// If the kernel has a custom operation, records that `sharers` cores share it, or why only one runs it.
  void describe_sharing(const Kernel& kernel, int64_t sharers, KernelPlan& plan) const;

 private:
  std::string template_reason(const Stage& stage, const StageReport& report) const;
  /// Sentences without their full stops. The first is about the template of the leading stage.
  std::vector<std::string> reasons_for(const Kernel& kernel, bool is_resident, const Stage& leading,
                                       const StageReport& report) const;

  const Program& program_;
  const Platform& platform_;
  const ReasonTexts& texts_;
};

}  // namespace tilefold
