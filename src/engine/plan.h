#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backend/executable.h"
#include "engine/advisor.h"
#include "engine/formula.h"
#include "engine/settings.h"
#include "fusion/fusion.h"

namespace tilefold {

/// Gives nothing if one of the graph's guards fails.
std::optional<Binding> binding_of(const Graph& graph, const CallArguments& arguments);

/// Checks all that depends on extents and strides, and fuses.
Program program_for(const Graph& graph, const Binding& binding, const CallArguments& arguments,
                    const FusionLimits& limits = {});

/// For a graph that was traced on these very arguments, so that its guards hold. It checks them as a call would.
Binding checked_binding(const Graph& graph, const CallArguments& arguments);

/// Runs Program::scalars, and makes the checks on them.
std::vector<uint64_t> scalars_of(const Program& program, std::span<const Number> arguments);

/// All that calls share which differ only in addresses and in numbers that are not pinned.
struct Plan {
  struct Step {
    std::unique_ptr<Executable> executable;
    double work = 0;
    std::vector<int64_t> made = {};  ///< The temporaries that it is the first to use, and the last.
    std::vector<int64_t> freed = {};
  };

  /// If not, the formula's guards have failed, and nothing else is set.
  bool holds = false;
  Program program;
  std::vector<Step> steps;
  std::optional<std::vector<uint64_t>> fixed_scalars;  ///< If they do not depend on the call's numbers.
  int64_t result_count = 0;
  bool calls_bodies = false;
  /// A bound on the memory that a run allocates: temporaries, workspaces and scratch. 0 for a single map.
  int64_t working_bytes = 0;
  int64_t threads = 1;
  double work = 0;       ///< As Stage::work, with what is stored.
  double step_work = 0;  ///< The sum of the steps'.
};

Plan make_plan(const Graph& graph, const CallArguments& arguments, const Settings& settings, Advisor& advisor);

}  // namespace tilefold
