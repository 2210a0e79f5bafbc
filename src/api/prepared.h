#pragma once

#include <string>

#include "engine/fixed_call.h"
#include "engine/plan.h"
#include "tilefold/prepared.h"

namespace tilefold {

struct Prepared::State {
  /// `arguments` has no `outs`.
  State(const Graph& graph, const CallArguments& arguments, const PrepareArgs& args);
  State(const Graph& graph, Plan plan, const CallArguments& arguments, const PrepareArgs& args);

  bool fits(const PreparedArray& given, int64_t index) const;
  /// Throws an error that says why the arrays do not fit.
  [[noreturn, gnu::cold]] void refuse(std::span<const PreparedArray> arrays) const;

  std::string name;
  Team team;
  ScalarBits scalars;
  FixedCall call;
  std::vector<Spec> results;
  /// For each array: its number of elements if it is dense, and otherwise -1.
  std::vector<int64_t> dense_sizes;
  std::unique_ptr<Workspace> workspace;
};

}  // namespace tilefold
