#include "backend/ascend/plan/vector_stage.h"

#include <algorithm>
#include <set>

#include "graph/custom_definition.h"
#include "support/sequence.h"

namespace tilefold {

std::string_view VectorStage::loop_name() const {
  return visit([](const MapLoop&) { return "Map"; }, [](const FoldLoop&) { return "Fold"; },
               [](const ScanLoop&) { return "Scan"; }, [](const ResidentLoop&) { return "Resident"; },
               [](const CustomLoop&) { return "Custom"; }, [](const ProductLoop&) { return "Product"; });
}

const VectorCalls& VectorStage::usual_calls() const {
  const auto* const resident = as<ResidentLoop>();
  return resident != nullptr && !resident->plain.empty() ? resident->plain : before;
}

StageNeeds VectorStage::needs() const {
  using Kind = StageNeeds::Kind;
  const Kind kind = visit(
      [](const MapLoop&) { return Kind::Map; }, [](const OneOf<FoldLoop, ProductLoop> auto&) { return Kind::Fold; },
      [](const ScanLoop&) { return Kind::Scan; }, [](const ResidentLoop&) { return Kind::Resident; },
      [](const CustomLoop&) { return Kind::Custom; });
  const auto* const scan = as<ScanLoop>();
  StageNeeds needs{.kind = kind,
                   .is_sequential = is_sequential,
                   .elements = {bytes_in(Area::In) + bytes_in(Area::Out),
                                bytes_in(Area::Work) + bytes_in(Area::States) + bytes_in(Area::Prefixes)},
                   .shared = {bytes_in(Area::Shared), bytes_in(Area::SharedWork)},
                   .outputs = {bytes_in(Area::PostIn) + bytes_in(Area::PostOut),
                               bytes_in(Area::PostWork) + (kind == Kind::Fold ? 0 : bytes_in(Area::Root))},
                   .state_bytes = reduction.planes() * kWordBytes,
                   .item_bytes = operands.empty() ? kWordBytes : bytes_of(operands[0].place.dtype),
                   .streams = 0};
  for (const VectorOperand& operand : operands) {
    const Level level = level_of(operand.place.area);
    const int64_t bytes = bytes_of(operand.place.dtype);
    int64_t& narrowest = (level == Level::Outputs ? needs.outputs : needs.elements).narrowest;
    narrowest = std::min(narrowest, bytes);
    if (level == Level::Outputs) continue;
    ++needs.element_operands;
    if (operand.buffer == Operand::kIndex || level == Level::Shared) continue;
    ++needs.streams;
    needs.can_transpose = needs.can_transpose && (bytes == 2 || bytes == 4);
  }
  // Loads and stores count as operations, because each chain goes through local memory.
  for (const VectorCall& call : concat(usual_calls(), after)) {
    if (call.level != Level::Elements) continue;
    needs.operations += call.tensor_calls.empty()
                            ? std::ssize(call.body.instructions) + std::ssize(call.results)
                            : std::ranges::count(call.tensor_calls, Level::Elements, &TensorCall::level);
    for (const LegalizedMonoid& monoid : call.reduction.monoids) needs.operations += monoid.combine.cost();
  }
  constexpr int64_t kScanLevels = 6;
  if (scan != nullptr) needs.operations += kScanLevels * std::ssize(scan->monoid.combine.instructions);
  return needs;
}

ProductNeeds VectorStage::product_needs() const {
  return {bytes_of(operands[0].place.dtype), bytes_of(operands[2].place.dtype)};
}

BindingNeeds VectorStage::binding_needs(const CustomLoop& custom) const {
  const CustomStage& call = custom.call;
  BindingNeeds binding{!call.runs_whole(), static_cast<int>(call.use->batch_rank), needs().elements};
  std::set<uint32_t> layouts;
  for (const CustomUse::Argument& argument : call.use->arguments) {
    if (argument.axes.none()) continue;
    layouts.insert(argument.axes.to_ulong());
    binding.planes.narrowest = std::min(binding.planes.narrowest, bytes_of(argument.dtype));
  }
  std::ranges::copy(layouts, binding.layouts);
  return binding;
}

}  // namespace tilefold
