#include "backend/cpu/cpu.h"

#include <algorithm>

#include "backend/cpu/plan/form.h"
#include "backend/cpu/plan/stage_tiling.h"
#include "backend/cpu/runtime/runner.h"
#include "backend/cpu/runtime/tape.h"

namespace tilefold::cpu {
namespace {

class WholeStage final : public TapedExecutable {
 public:
  WholeStage(const Problem& problem, const Tiling& tiling, const Resources& resources)
      : stage_(problem.stage),
        runner_(runner_for(problem, tiling,
                           {.code = resources.code,
                            .threads = std::min(tiling.data.used_cores, resources.threads),
                            .streams_stores = has_large_outputs(*stage_),
                            .reads_memory = outgrows_caches(*stage_, resources.platform),
                            .has_far_outputs = has_far_outputs(*stage_, resources.platform)})) {}

  void run(const Frame& frame) const override {
    stage_->report(runner_->run(origin_of(*stage_, frame), frame.mode, nullptr));
  }

  void compile_ahead(Ahead what) const override { runner_->compile_ahead(what); }

  bool record(const Frame& frame, Tape& tape) const override {
    return runner_->record(origin_of(*stage_, frame), frame.mode, tape);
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
