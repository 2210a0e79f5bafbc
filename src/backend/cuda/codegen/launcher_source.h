// Writes one plan of an emitted launcher: its kernels, and the host function that launches them.

#pragma once

#include <set>
#include <string>
#include <vector>

#include "backend/cuda/job.h"
#include "backend/source/emitting.h"
#include "backend/source/source_text.h"

namespace tilefold::cuda {

/// What a launcher's code calls its arguments.
struct LauncherNames {
  std::vector<std::string> arrays;   ///< The inputs, and then the results.
  std::vector<std::string> numbers;  ///< A parameter for each of the formula's numbers, or its fixed value.
};

class LauncherPlan {
 public:
  /// For dense, row-major arrays. The binding may have symbols. With `is_unconditional`, the plan suits all their
  /// values if their hints are odd. Throws a ValueError if it cannot leave them open.
  LauncherPlan(const Graph& graph, const Binding& binding, const Platform& platform, bool is_unconditional = false);

  const Program& program() const { return program_; }
  /// What the open extents must satisfy for the plan to suit a call.
  std::set<std::string> conditions() const;
  SourceFiles bodies() const;
  /// The kernels, in namespaces that start with `prefix`, and then a function with this signature.
  std::string source(const std::string& prefix, const std::string& signature, const LauncherNames& names) const;

 private:
  Program program_;
  Advisor advisor_{{}, 0};  ///< What was tuned here says nothing of the card that will run it.
  Job job_;
  std::vector<std::vector<Access>> accesses_;  ///< For each part.
};

}  // namespace tilefold::cuda
