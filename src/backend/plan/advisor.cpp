#include "backend/plan/advisor.h"

#include <bit>

#include "kernel/sampling.h"
#include "support/text.h"

namespace tilefold {

Advisor::Advisor() : records_(TuningStore::from_environment().load()) {}

Advisor::Advisor(TuningRecords records, int64_t candidates)
    : records_(std::make_shared<const TuningRecords>(std::move(records))), candidates_(candidates) {}

std::string Advisor::text_of(const Stage& stage) {
  const auto operand_text = [](const Operand& operand) {
    return fmt::format("{}{} {}", operand.is_output ? "out " : "", name_of(operand.dtype),
                       tuple_text(operand.stride_bytes));
  };
  const std::string domain = stage.visit(
      [](const WindowStage& own) { return ' ' + own.window.to_string(); },
      [](const ScatterStage& own) { return " into " + counted(own.group_count, "group"); },
      [](const OneOf<MapStage, FoldStage, ScanStage, SortStage, CustomStage> auto&) { return std::string(); });
  return fmt::format("{}{} of {} along {}, weight {}, on {}", stage.name, domain, tuple_text(stage.shape),
                     tuple_text(list_of(stage.reduced)),
                     std::bit_width(static_cast<uint64_t>(stage.main_sweep().body.cost() / 8)),
                     comma_separated(operands_without_samples(stage), operand_text));
}

std::string Advisor::text_of(const Kernel& kernel) {
  std::string text = "kernel";
  for (const auto& stage : kernel.stages) text += "; " + text_of(*stage);
  return text;
}

std::string Advisor::key_of(const std::string& text, const Platform& platform) {
  return fmt::format("{} {} of {} bytes: {}", platform.cores, platform.is_gpu ? "multiprocessors" : "cores",
                     platform.local_bytes, text);
}

}  // namespace tilefold
