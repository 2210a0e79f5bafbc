#include "engine/advisor.h"

#include "kernel/sampling.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// Says nothing of the IR but its size, so that a record outlasts changes to that.
std::string record_key(const Stage& stage) {
  const auto operand_text = [](const Operand& operand) {
    return fmt::format("{}{} {}", operand.is_output ? "out " : "", name_of(operand.dtype),
                       tuple_text(operand.stride_bytes));
  };
  std::string name = stage.name;
  if (const auto* own = stage.as<WindowStage>()) name += ' ' + own->window.to_string();
  if (const auto* own = stage.as<ScatterStage>()) name += " into " + counted(own->group_count, "group");
  return fmt::format("{} of {} along {}, weight {}, on {}", name, tuple_text(stage.shape),
                     tuple_text(list_of(stage.reduced)),
                     std::bit_width(static_cast<uint64_t>(stage.main_sweep().body.cost() / 8)),
                     comma_separated(operands_without_samples(stage), operand_text));
}

}  // namespace

Advisor::Advisor(Platform platform, const Settings& settings)
    : platform_(std::move(platform)),
      block_length_(settings.block_length),
      records_(TuningStore::from_environment().load()) {}

Advisor::Advisor(Platform platform, const Settings& settings, TuningRecords records, int64_t candidates)
    : platform_(std::move(platform)),
      block_length_(settings.block_length),
      records_(std::make_shared<const TuningRecords>(std::move(records))),
      candidates_(candidates) {}

template <class Plan>
auto Advisor::advised(const std::function<std::string()>& describe, const Plan& plan) {
  Advice advice{.block_length = block_length_, .candidates = candidates_};
  if (records_->empty() && candidates_ == 0) return plan(advice);
  const std::string key = fmt::format("{} cores of {} bytes: {}", platform_.cores, platform_.local_bytes, describe());
  if (const auto found = records_->find(key); found != records_->end()) advice.choice = found->second;
  auto tiling = plan(advice);
  if (tiling.solution.candidates.size() > 1) decisions_.push_back({key, tiling.solution.candidates});
  return tiling;
}

KernelTiling Advisor::tile(const Program& program, const Kernel& kernel) {
  if (!may_be_resident(kernel)) return {};
  const auto describe = [&] {
    std::string text = "kernel";
    for (const auto& stage : kernel.stages) text += "; " + record_key(*stage);
    return text;
  };
  return advised(describe, [&](const Advice& advice) { return tile_kernel(program, kernel, platform_, advice); });
}

Tiling Advisor::tile(const Problem& problem) {
  return advised([&] { return record_key(*problem.stage); },
                 [&](const Advice& advice) { return tile_for_cpu(problem, platform_, advice); });
}

Tiling Advisor::tile_within(const Problem& problem, const KernelTiling& outer) const {
  return tile_for_cpu(restricted(problem, outer.tile, outer.tile), one_core(platform_), {block_length_});
}

}  // namespace tilefold
