#include "backend/ascend/plan/vector_stage.h"

#include <algorithm>
#include <set>

#include "graph/custom_definition.h"
#include "support/sequence.h"

namespace tilefold {

int64_t LegalizedReduction::planes() const {
  int64_t count = 0;
  for (const LegalizedMonoid& monoid : monoids) count += std::ssize(monoid.identity);
  return count;
}

std::string_view VectorStage::loop_name() const {
  return visit([](const MapLoop&) { return "Map"; }, [](const FoldLoop&) { return "Fold"; },
               [](const ScanLoop&) { return "Scan"; }, [](const ResidentLoop&) { return "Resident"; },
               [](const CustomLoop&) { return "Custom"; });
}

StageNeeds VectorStage::needs() const {
  using Kind = StageNeeds::Kind;
  const Kind kind =
      visit([](const MapLoop&) { return Kind::Map; }, [](const FoldLoop&) { return Kind::Fold; },
            [](const ScanLoop&) { return Kind::Scan; }, [](const ResidentLoop&) { return Kind::Resident; },
            [](const CustomLoop&) { return Kind::Custom; });
  StageNeeds needs{.kind = kind,
                   .is_sequential = is_sequential,
                   .elements = {planes_of(Area::In) + planes_of(Area::Out),
                                planes_of(Area::Work) + planes_of(Area::States) + planes_of(Area::Pair)},
                   .outputs = {planes_of(Area::PostIn) + planes_of(Area::PostOut), planes_of(Area::PostWork)},
                   .state_planes = planes_of(Area::Root),
                   .item_bytes = operands.empty() ? kWordBytes : bytes_of(operands[0].place.dtype),
                   .streams = 0};
  for (const VectorOperand& operand : operands) {
    const bool is_element = operand.place.area <= Area::Out;
    int64_t& narrowest = (is_element ? needs.elements : needs.outputs).narrowest_bytes;
    narrowest = std::min(narrowest, bytes_of(operand.place.dtype));
    if (is_element) ++needs.element_operands;
    if (operand.buffer != Operand::kIndex && (is_element || kind == Kind::Map)) ++needs.streams;
  }
  // Loads and stores count as operations, because each chain goes through local memory.
  for (const VectorCall& call : concat(before, after)) {
    if (!call.is_on_outputs || kind == Kind::Map)
      needs.operations += std::ssize(call.body.instructions) + std::ssize(call.results);
  }
  for (const LegalizedReduction& reduction : reductions) {
    for (const LegalizedMonoid& monoid : reduction.monoids) needs.operations += std::ssize(monoid.combine.instructions);
  }
  return needs;
}

BindingNeeds VectorStage::binding_needs(const CustomLoop& custom) const {
  const CustomStage& call = custom.call;
  BindingNeeds binding{!call.runs_whole(), static_cast<int>(call.use->batch_rank), needs().elements};
  std::set<uint32_t> layouts;
  for (const CustomUse::Argument& argument : call.use->arguments) {
    if (argument.axes.none()) continue;
    layouts.insert(argument.axes.to_ulong());
    binding.planes.narrowest_bytes = std::min(binding.planes.narrowest_bytes, bytes_of(argument.dtype));
  }
  std::ranges::copy(layouts, binding.layouts);
  return binding;
}

}  // namespace tilefold
