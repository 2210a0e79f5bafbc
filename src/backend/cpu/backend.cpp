#include "backend/cpu/backend.h"

#include "backend/cpu/jit/code_cache.h"
#include "backend/cpu/program_plan.h"

namespace tilefold::cpu {

Platform CpuBackend::platform_for(const Settings& settings) const {
  Platform platform = settings.platform;
  platform.is_cpu = true;
  platform.is_gpu = false;
  return platform;
}

std::unique_ptr<BackendPlan> CpuBackend::plan(const PlanRequest& request) const {
  return std::make_unique<ProgramPlan>(request, interpreter_);
}

void CpuBackend::clear_caches() const {
  if (interpreter_ == nullptr) forget_code();
}

}  // namespace tilefold::cpu
