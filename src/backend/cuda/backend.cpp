#include "backend/cuda/backend.h"

#include <algorithm>

#include "backend/cuda/codegen/emit.h"
#include "backend/cuda/describe.h"
#include "backend/cuda/driver/card.h"
#include "backend/cuda/launcher.h"
#include "backend/cuda/sim/model.h"

namespace tilefold::cuda {
namespace {

class JobPlan final : public BackendPlan {
 public:
  JobPlan(const PlanRequest& request, const CudaBackend& backend)
      : program_(request.program),
        settings_(request.settings),
        backend_(backend),
        job_(program_, {request.graph, request.binding, fusion_limits_for(settings_.platform)}, settings_.platform,
             settings_.block_length, request.advisor) {}

  std::vector<KernelPlan> describe() const override { return describe_job(program_, job_, settings_.platform); }
  CompiledProgram compile() const override {
    return CompiledProgram::of(launcher_for(program_, job_, backend_.gpu(settings_.ordinal)));
  }

 private:
  const Program& program_;
  const Settings& settings_;
  const CudaBackend& backend_;
  Job job_;
};

}  // namespace

Platform CudaBackend::platform_for(const Settings& settings) const {
  Platform own = gpu(settings.ordinal).platform();
  if (settings.platform.is_cpu) return own;
  Platform chosen = settings.platform;
  chosen.is_gpu = true;
  chosen.local_bytes = std::min(chosen.local_bytes, own.local_bytes);
  chosen.sub_blocks = std::min(chosen.sub_blocks, own.sub_blocks);
  return chosen;
}

std::unique_ptr<BackendPlan> CudaBackend::plan(const PlanRequest& request) const {
  return std::make_unique<JobPlan>(request, *this);
}

SourceFiles CudaBackend::emit(std::span<const Example> examples, const ArgumentNames& names,
                              const EmitArgs& args) const {
  // Without clusters, the project builds for older cards too.
  Platform platform = Platform::named("h100");
  platform.sub_blocks = 1;
  return cuda::emit(examples, names, args, platform);
}

void CudaBackend::clear_caches() const { forget_modules(); }

Gpu& CardBackend::gpu(int32_t ordinal) const { return Card::get(ordinal); }

void CardBackend::clear_caches() const {
  CudaBackend::clear_caches();
  Card::release_spare_memory();
}

Gpu& ModelBackend::gpu(int32_t /*ordinal*/) const { return model(); }

}  // namespace tilefold::cuda
