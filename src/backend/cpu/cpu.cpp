#include "backend/cpu/cpu.h"

#include <algorithm>

#include "backend/cpu/plan/form.h"
#include "backend/cpu/plan/stage_tiling.h"
#include "backend/cpu/runtime/runner.h"

namespace tilefold::cpu {
namespace {

class WholeStage final : public Executable {
 public:
  WholeStage(const Problem& problem, const Tiling& tiling, const Resources& resources)
      : stage_(problem.stage),
        runner_(runner_for(problem, tiling,
                           {.threads = std::min(tiling.data.used_cores, resources.threads),
                            .streams_stores = has_large_outputs(*stage_),
                            .reads_memory = outgrows_caches(*stage_, resources.platform),
                            .has_far_outputs = has_far_outputs(*stage_, resources.platform)})) {}

  void run(const Frame& frame) const override {
    stage_->report(runner_->run(origin_of(*stage_, frame), frame.mode, nullptr));
  }

 private:
  std::shared_ptr<const Stage> stage_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace

std::unique_ptr<Executable> prepare(const Problem& problem, const Tiling& tiling, const Resources& resources) {
  return std::make_unique<WholeStage>(problem, tiling, resources);
}

}  // namespace tilefold::cpu
