#include "backend/cpu/backend.h"

#include "backend/cpu/ahead/project.h"
#include "backend/cpu/jit/code_cache.h"
#include "backend/cpu/jit/shortcut.h"
#include "backend/cpu/program_plan.h"

namespace tilefold::cpu {

Platform CpuBackend::platform_for(const Settings& settings) const {
  Platform platform = settings.platform;
  platform.is_cpu = true;
  platform.is_gpu = false;
  return platform;
}

std::unique_ptr<BackendPlan> CpuBackend::plan(const PlanRequest& request) const {
  return std::make_unique<ProgramPlan>(request, jit(), interpreter_);
}

SourceFiles CpuBackend::emit(std::span<const Example> examples, const ArgumentNames& names,
                             const EmitArgs& args) const {
  return emit_project(examples, names, args);
}

Shortcut CpuBackend::shortcut(const Program& program, const CompiledProgram& compiled,
                              std::span<const uint64_t> scalars) const {
  return compile_shortcut(program, compiled, scalars);
}

void CpuBackend::clear_caches() const {
  if (interpreter_ == nullptr) forget_code();
}

}  // namespace tilefold::cpu
