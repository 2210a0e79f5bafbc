#include "backend/cpu/cpu.h"

#include <algorithm>

#include "backend/cpu/plan/form.h"
#include "backend/cpu/runtime/runner.h"

namespace tilefold::cpu {
namespace {

/// Outputs this large would only push out of the last cache what might be read again.
constexpr int64_t kMinStreamedBytes = int64_t{16} << 20;

class WholeStage final : public Executable {
 public:
  WholeStage(const Problem& problem, const Tiling& tiling, const Resources& resources)
      : stage_(problem.stage),
        runner_(runner_for(problem, tiling,
                           {.threads = std::min(tiling.data.used_core_num, resources.threads),
                            .streams_stores = has_large_outputs(*stage_),
                            .reads_memory = outgrows_caches(*stage_, resources.platform)})) {}

  void run(const Frame& frame) const override {
    stage_->report(runner_->run(origin_of(*stage_, frame), frame.mode, nullptr));
  }

 private:
  std::shared_ptr<const Stage> stage_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace

std::unique_ptr<Runner> plain_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings) {
  return problem.stage->visit(
      [&](const MapStage&) { return map_runner(problem, tiling, surroundings); },
      [&](const FoldStage&) { return fold_runner(problem, tiling, surroundings); },
      [&](const ScatterStage&) { return keyed_runner(problem, tiling, surroundings); },
      [&](const ScanStage&) { return scan_runner(problem, tiling, surroundings); },
      [&](const WindowStage&) { return window_runner(problem, tiling, surroundings); },
      [](const CustomStage&) -> std::unique_ptr<Runner> { throw InternalError("a custom stage has no runner"); });
}

bool has_large_outputs(const Stage& stage) {
  return std::ranges::all_of(stage.outputs.stores, [&](const Store& store) {
    return stage.bytes_of_operand(store.operand) >= kMinStreamedBytes;
  });
}

Cursor origin_of(const Stage& stage, const Frame& frame) {
  Cursor origin(std::ssize(stage.operands));
  origin[Cursor::Scalars] = reinterpret_cast<intptr_t>(frame.scalars);
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i)
    origin[Cursor::Addresses + i] = frame.address_of(stage.operands[i]);
  return origin;
}

std::unique_ptr<Executable> prepare(const Problem& problem, const Tiling& tiling, const Resources& resources) {
  return std::make_unique<WholeStage>(problem, tiling, resources);
}

}  // namespace tilefold::cpu
