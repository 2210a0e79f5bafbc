#include "backend/cpu/runtime/stage_code.h"

#include "support/archive.h"

namespace tilefold::cpu {
namespace {

/// Converts to a function pointer of whichever type it initialises.
struct AnyFunction {
  template <class Function>
  operator Function*() const {
    return reinterpret_cast<Function*>(address);
  }

  void* address;
};

}  // namespace

std::string key_of(const Stage& stage, const LoopForm& form) {
  struct OperandType {
    DType dtype;
    bool byte_swapped;
    bool is_index;
  };
  std::vector<OperandType> operands;
  operands.reserve(stage.operands.size());
  for (const Operand& operand : stage.operands)
    operands.push_back({operand.dtype, operand.byte_swapped, operand.is_index()});
  std::vector<int64_t> checks(stage.outputs.checks.size());
  std::ranges::transform(stage.outputs.checks, checks.begin(), &Check::value);

  const auto key_with = [&](const auto&... of_kind) {
    return fingerprint_of(form, operands, stage.elements.sources, stage.elements.body, stage.outputs.sources,
                          stage.outputs.body, stage.outputs.stores, checks, of_kind...);
  };
  return stage.visit([&](const OneOf<MapStage, FoldStage, ScanStage> auto& own) { return key_with(own); },
                     [&](const ScatterStage& own) { return key_with(own.folds, own.label); },
                     [&](const WindowStage& own) { return key_with(own.scan); },
                     [](const OneOf<SortStage, CustomStage> auto&) -> std::string {
                       throw InternalError("the stage has no code of its own");
                     });
}

std::vector<std::string_view> function_names(const LoopForm& form) {
  using Names = std::vector<std::string_view>;
  return std::visit(
      Overloaded{[](const MapForm&) { return Names{"map"}; },
                 [](const FoldForm&) { return Names{"leaves", "merge", "fold_lanes", "finish"}; },
                 [](const ScatterForm&) { return Names{"clear_table", "scatter", "merge_tables", "finish_table"}; },
                 [](const ScanForm& own) {
                   Names names = {"start_scan", "scan", "find_prefixes", "advance_carries"};
                   names.resize(own.is_split ? 4 : 2);
                   return names;
                 },
                 [](const WindowForm&) { return Names{"slide"}; }},
      form);
}

StageFunctions functions_at(const FunctionAddresses& addresses, const LoopForm& form) {
  const auto at = [&](size_t index) { return AnyFunction{addresses[index]}; };
  return std::visit(
      Overloaded{[&](const MapForm&) -> StageFunctions { return MapFunctions{at(0)}; },
                 [&](const FoldForm&) -> StageFunctions { return FoldFunctions{at(0), at(1), at(2), at(3)}; },
                 [&](const ScatterForm&) -> StageFunctions { return ScatterFunctions{at(0), at(1), at(2), at(3)}; },
                 [&](const ScanForm& own) -> StageFunctions {
                   ScanFunctions functions{at(0), at(1), {}};
                   if (own.is_split) functions.split = ScanFunctions::Split{at(2), at(3)};
                   return functions;
                 },
                 [&](const WindowForm&) -> StageFunctions { return WindowFunctions{at(0)}; }},
      form);
}

}  // namespace tilefold::cpu
