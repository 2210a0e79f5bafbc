#pragma once

#include <memory>

#include "backend/backend.h"
#include "kernel/problem.h"

namespace tilefold::cpu {

/// Makes a stage ready to run without compiling it.
using Interpreter = std::unique_ptr<Executable> (*)(const Problem& problem);

/// Runs on the host's cores, and supports everything.
class CpuBackend final : public BackendImpl {
 public:
  constexpr CpuBackend() : BackendImpl({.support = {"cpu", {}}, .announces_slow_work = true, .is_tunable = true}) {}
  /// Plans as the CPU does, and so rejects the same options, but hands each whole stage to `interpreter`.
  constexpr explicit CpuBackend(Interpreter interpreter)
      : BackendImpl({.support = {"interp", {}}, .is_simulated = true}), interpreter_(interpreter) {}

  /// Treats the numbers of any platform as a CPU's.
  Platform platform_for(const Settings& settings) const override;
  std::unique_ptr<BackendPlan> plan(const PlanRequest& request) const override;
  SourceFiles emit(std::span<const Example> examples, const ArgumentNames& names, const EmitArgs& args) const override;
  Shortcut shortcut(const Program& program, const CompiledProgram& compiled,
                    std::span<const uint64_t> scalars) const override;
  void clear_caches() const override;

 private:
  Interpreter interpreter_ = nullptr;
};

}  // namespace tilefold::cpu
