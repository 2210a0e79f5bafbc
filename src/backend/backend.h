// What the engine asks of a back end. A call whose plan is not cached goes through it in four steps:
//
//   program  = fuse_graph(graph, ..., backend.fusion_limits(platform))
//   backend.traits().support.check(program)     refuses what the back end lacks
//   plan     = backend.plan({..., program, ...})   chooses tiles, and compiles nothing
//   compiled = plan->compile()                  gives the executables that each call then runs
//
// `explain` takes the same first three steps, and then calls `plan->describe()`.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/device_memory.h"
#include "backend/executable.h"
#include "backend/source/emitting.h"
#include "backend/source/source_text.h"
#include "backend/support.h"
#include "fusion/fusion.h"
#include "tilefold/emit.h"
#include "tilefold/explain.h"
#include "tilefold/options.h"

namespace tilefold {

class Advisor;

/// The options of a call, with every default filled in.
struct Settings {
  int64_t threads = 1;
  Backend backend = Backend::Cpu;
  Platform platform;
  std::optional<int64_t> leaf_steps;
  std::optional<int64_t> block_length;
  int32_t ordinal = 0;  ///< Which card to use, if the back end runs on one.
};

/// The inputs of planning. All of them must outlive the BackendPlan.
struct PlanRequest {
  const Graph& graph;
  const Binding& binding;
  const Program& program;    ///< The graph, fused under the back end's limits.
  const Settings& settings;  ///< `settings.platform` is the machine to plan for.
  Advisor& advisor;
};

/// One executable of a compiled program, with the temporaries that the engine allocates and frees around it.
struct LaunchStep {
  std::unique_ptr<Executable> executable;
  double work = 0;                  ///< In the unit of Stage::work. It weights the step in a progress bar.
  std::vector<int64_t> made = {};   ///< The buffers to allocate before it runs.
  std::vector<int64_t> freed = {};  ///< The buffers to free afterwards.
};

struct CompiledProgram {
  /// For a back end that runs the whole program at once, and manages its own temporaries.
  static CompiledProgram of(std::unique_ptr<Executable> whole);

  std::vector<LaunchStep> steps;
  /// An upper bound on the host memory that a run allocates: temporaries, workspaces and scratch. 0 for a single map.
  int64_t working_bytes = 0;
};

/// A whole small program as one function, which takes the addresses of the inputs and the results, and needs the
/// default floating-point mode. Unless it returns 0, the results are unfinished, and the steps must be run instead.
struct Shortcut {
  uint64_t (*run)(void* const* arrays) = nullptr;
  std::shared_ptr<const void> code = {};
};

/// A back end's decisions for one program, before any code exists.
class BackendPlan {
 public:
  BackendPlan() = default;
  BackendPlan(const BackendPlan&) = delete;
  BackendPlan& operator=(const BackendPlan&) = delete;
  virtual ~BackendPlan() = default;

  /// Reports each kernel for `explain`. It needs neither a compiler nor the hardware.
  virtual std::vector<KernelPlan> describe() const = 0;
  /// Finds or compiles the code. The result outlives the plan and its request.
  virtual CompiledProgram compile() const = 0;
};

/// What a back end declares about itself.
struct BackendTraits {
  Support support;
  FusionLimits fusion_limits = {};
  /// Whether it is an interpreter or a model of hardware, and so thousands of times slower than compiled code.
  bool is_simulated = false;
  /// Whether it wraps its own compilations in `run_slow_work`. If not, the engine wraps all of its planning.
  bool announces_slow_work = false;
  bool is_tunable = false;
};

/// The implementation behind one value of the public enum `Backend`. Each is a constant in backend/registry.cpp.
class BackendImpl {
 public:
  const BackendTraits& traits() const { return traits_; }

  /// The machine that a call is planned for, given the `platform` option in `settings`.
  virtual Platform platform_for(const Settings& settings) const = 0;
  /// The declared limits, with those that depend on the machine.
  virtual FusionLimits fusion_limits(const Platform& /*platform*/) const { return traits_.fusion_limits; }
  virtual std::unique_ptr<BackendPlan> plan(const PlanRequest& request) const = 0;

  /// The files of a stand-alone project, with one instance for each example. Only for a back end that the registry
  /// gives for an emit target.
  virtual SourceFiles emit(std::span<const Example> examples, const ArgumentNames& names, const EmitArgs& args) const;
  /// For a program that it has compiled, on these very scalars. Null if it has none.
  virtual Shortcut shortcut(const Program& /*program*/, const CompiledProgram& /*compiled*/,
                            std::span<const uint64_t> /*scalars*/) const {
    return {};
  }
  /// The memory of one card. Only for a back end that the registry gives for arrays outside the host's memory.
  virtual DeviceMemory& memory(int32_t ordinal) const;
  /// Drops cached code and spare memory. Code that a plan still holds stays valid.
  virtual void clear_caches() const {}

 protected:
  constexpr explicit BackendImpl(const BackendTraits& traits) : traits_(traits) {}
  ~BackendImpl() = default;

 private:
  BackendTraits traits_;
};

}  // namespace tilefold
