// From a graph and a call's arguments to something that runs: bind the shapes, fuse, let the back end plan, and
// compile. PlannedProgram stops before the last step, which is all that `explain` needs. Plan has taken it, and is what
// the plan cache holds.

#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "engine/formula.h"
#include "engine/settings.h"

namespace tilefold {

/// Empty if one of the graph's guards fails.
std::optional<Binding> binding_of(const Graph& graph, const CallArguments& arguments);

/// For a graph that was traced on these very arguments, so that its guards must hold.
Binding traced_binding(const Graph& graph, const CallArguments& arguments);

/// The same, and it also throws any error that a call would throw about the arguments.
Binding checked_binding(const Graph& graph, const CallArguments& arguments);

/// Checks the `out` arrays, and fuses.
Program program_for(const Graph& graph, const Binding& binding, const CallArguments& arguments,
                    const FusionLimits& limits = {});

using ScalarBits = SmallVector<uint64_t, 16>;

/// Evaluates Program::scalars on the call's numbers. Throws a ValueError if one of the program's checks on them fails.
ScalarBits scalars_of(const Program& program, std::span<const Number> arguments);

/// A program with its back end's plan. It refers to the graph, the settings and the advisor.
struct PlannedProgram {
  PlannedProgram(const Graph& graph, Binding bound, const CallArguments& arguments, const Settings& settings,
                 Advisor& advisor);
  PlannedProgram(const PlannedProgram&) = delete;
  PlannedProgram& operator=(const PlannedProgram&) = delete;

  Binding binding;
  Program program;
  std::unique_ptr<BackendPlan> backend_plan;
};

/// A compiled program. It serves all calls that differ only in addresses, and in numbers that no guard has pinned.
struct Plan {
  /// False if one of the formula's guards has failed. Nothing else is then set.
  bool holds = false;
  Program program;
  CompiledProgram compiled;
  std::optional<ScalarBits> fixed_scalars;  ///< Set if the scalars do not depend on the call's numbers.
  int64_t result_count = 0;
  bool calls_bodies = false;
  int64_t threads = 1;
  double work = 0;       ///< Roughly how long a run takes, stores included, in the unit of Stage::work.
  double step_work = 0;  ///< The sum of LaunchStep::work.
};

/// `settings` must come from `settings_for`.
Plan make_plan(const Graph& graph, const CallArguments& arguments, const Settings& settings, Advisor& advisor);

}  // namespace tilefold
