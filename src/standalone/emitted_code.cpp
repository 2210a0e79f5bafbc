#include "standalone/emitted_code.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "backend/interp/interp.h"
#include "platform/processor.h"
#include "support/environment.h"
#include "support/fail.h"

namespace tilefold::standalone {
namespace {

using MakeRunner = decltype(&cpu::sort_runner);

constinit std::atomic<int64_t> interpreted = 0;

/// This processor's, or the lower one that TILEFOLD_CPU names.
int64_t chosen_level() {
  const int64_t own = host_level();
  const std::optional<std::string> chosen = environment_variable("TILEFOLD_CPU");
  if (!chosen) return own;
  const int64_t level = std::ranges::find(kInstructionSets, *chosen, &InstructionSet::name) - kInstructionSets.begin();
  if (level > own)
    fail<ValueError>("TILEFOLD_CPU is '{}'; expected {}, or a lower level", *chosen, kInstructionSets[own].name);
  return level;
}

int64_t best_level_of(const cpu::EmittedFormula& formula) {
  const auto built = static_cast<uint64_t>(formula.levels);
  const uint64_t usable = built & ((uint64_t{2} << chosen_level()) - 1);
  if (usable == 0)
    fail<ValueError>("it was built for {}, which this processor lacks", kInstructionSets[std::countr_zero(built)].name);
  return static_cast<int64_t>(std::bit_width(usable)) - 1;
}

/// Hides a runner's tiles, which differ between instruction sets, and all its findings but the stage's own checks.
class WholeRunner final : public cpu::Runner {
 public:
  WholeRunner(std::unique_ptr<cpu::Runner> runner, const Stage& stage)
      : runner_(std::move(runner)), checks_((uint64_t{1} << stage.outputs.checks.size()) - 1) {}

  uint64_t run(const cpu::Cursor& origin, RunMode mode, std::byte* scratch) const override {
    return runner_->run(origin, mode, scratch) & checks_;
  }
  int64_t scratch_bytes() const override { return runner_->scratch_bytes(); }

 private:
  std::unique_ptr<cpu::Runner> runner_;
  uint64_t checks_;
};

class InterpretingRunner final : public cpu::Runner {
 public:
  explicit InterpretingRunner(Problem problem) : problem_(std::move(problem)) {}

  /// The interpreter finds operands in a frame's buffers, so each gets one of its own.
  uint64_t run(const cpu::Cursor& origin, RunMode mode, std::byte* /*scratch*/) const override {
    ++interpreted;
    Stage stage = *problem_.stage;
    std::vector<void*> buffers;
    for (Operand& operand : stage.operands) {
      const int64_t address = origin[cpu::Cursor::Addresses + std::ssize(buffers)];
      if (operand.has_buffer()) operand.buffer = std::ssize(buffers);
      operand.offset_bytes = address;
      buffers.push_back(nullptr);
    }
    Problem here = problem_;
    here.stage = std::make_shared<const Stage>(std::move(stage));
    interp::prepare(here)->run({buffers.data(), std::bit_cast<const uint64_t*>(origin[cpu::Cursor::Scalars]), mode});
    return 0;
  }

  int64_t scratch_bytes() const override { return 0; }

 private:
  Problem problem_;
};

}  // namespace

extern "C" [[gnu::used]] TILEFOLD_API const MakeRunner tilefold_sorts = cpu::sort_runner;

EmittedCode::EmittedCode(const cpu::EmittedFormula& formula) : EmittedCode(formula, best_level_of(formula)) {}

EmittedCode::EmittedCode(const cpu::EmittedFormula& formula, int64_t level)
    : formula_(formula), level_(level), target_(cpu::target_at(level)) {
  if (const uint64_t below = formula.levels % (1 << level))
    lower_ = std::make_unique<EmittedCode>(formula, std::bit_width(below) - 1);
}

cpu::StageCode EmittedCode::find(const Stage& stage, const cpu::LoopForm& form) const {
  const std::string key = key_of(stage, form);
  for (const cpu::EmittedKernel& kernel : std::span(formula_.kernels, formula_.kernel_count)) {
    if (kernel.level == level_ && std::ranges::equal(kernel.key, key))
      return std::make_shared<const cpu::StageFunctions>(functions_at(kernel.functions, form));
  }
  return nullptr;
}

std::unique_ptr<cpu::Runner> EmittedCode::runner_without_code(const Problem& problem, const Tiling& tiling,
                                                              const cpu::Surroundings& surroundings) const {
  if (problem.stage->is<SortStage>())
    return (*static_cast<const MakeRunner*>(formula_.sorts))(problem, tiling, surroundings);
  if (!lower_) return std::make_unique<InterpretingRunner>(problem);
  cpu::Surroundings with_lower = surroundings;
  with_lower.code = lower_.get();
  return std::make_unique<WholeRunner>(runner_for(problem, tiling, with_lower), *problem.stage);
}

int64_t interpreted_runs() { return interpreted; }

}  // namespace tilefold::standalone

// The JIT's is not linked. The loops of sorts are chosen by it.
const tilefold::cpu::Target& tilefold::cpu::host_target() {
  static const Target kTarget = target_at(standalone::chosen_level());
  return kTarget;
}
