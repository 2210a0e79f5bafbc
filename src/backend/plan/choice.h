#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "solver/solver.h"

namespace tilefold {

/// The value of each of a template's variables, by slot.
using Choice = std::vector<int64_t>;

/// What a planner is told besides the problem and the platform.
struct Advice {
  /// Overrides the planner's block length for a scan. The planner throws NoRoom if it does not fit.
  std::optional<int64_t> block_length = {};
  /// What tuning has found. It is ignored if the template does not allow it.
  Choice choice = {};
  /// How many alternatives to list for tuning.
  int64_t candidates = 0;
};

struct Solution {
  solver::Point point;
  bool is_advised = false;
  std::vector<Choice> candidates = {};  ///< The solver's own choice comes first.
};

/// Runs the solver on a template's model, unless the advice has a valid choice.
template <class Model>
Solution solve(const Model& model, const Advice& advice) {
  const solver::Solver solver(model);
  const int count = model.variables().count;
  Solution solution;
  if (std::ssize(advice.choice) == count) {
    std::ranges::copy(advice.choice, solution.point.values);
    solution.is_advised = solver.allows(solution.point);
  }
  if (!solution.is_advised) solution.point = solver.balanced().point;
  if (advice.candidates == 0) return solution;
  std::vector<solver::Candidate> ranked(advice.candidates);
  ranked.resize(solver.enumerate(ranked.data(), static_cast<int>(ranked.size())));
  for (const solver::Candidate& candidate : ranked)
    solution.candidates.emplace_back(candidate.point.values, candidate.point.values + count);
  return solution;
}

}  // namespace tilefold
