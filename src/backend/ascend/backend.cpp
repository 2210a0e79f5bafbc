#include "backend/ascend/backend.h"

#include "backend/ascend/describe.h"
#include "backend/ascend/project/emit.h"
#include "backend/ascend/simulated_call.h"

namespace tilefold::ascend {
namespace {

/// An operator tiles in its own host code, at each call, so nothing is decided here. `describe` runs the same planner.
class OperatorPlan final : public BackendPlan {
 public:
  explicit OperatorPlan(const PlanRequest& request) : request_(request) {}

  std::vector<KernelPlan> describe() const override {
    const Platform& platform = request_.settings.platform;
    return describe_program(fit_program(request_.graph, request_.binding, platform, request_.settings.block_length),
                            platform);
  }
  CompiledProgram compile() const override { return CompiledProgram::of(simulated_call(request_)); }

 private:
  PlanRequest request_;
};

}  // namespace

Platform AscendBackend::platform_for(const Settings& settings) const {
  Platform platform = settings.platform.name == "host" ? Platform::named("ascend950") : settings.platform;
  platform.is_gpu = false;
  return platform;
}

std::unique_ptr<BackendPlan> AscendBackend::plan(const PlanRequest& request) const {
  return std::make_unique<OperatorPlan>(request);
}

SourceFiles AscendBackend::emit(std::span<const Example> examples, const ArgumentNames& names,
                                const EmitArgs& args) const {
  return ascend::emit(examples, names, args, Platform::named(args.target));
}

}  // namespace tilefold::ascend
