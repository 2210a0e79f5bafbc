#include "backend/cpu/plan/form.h"

#include "backend/cpu/abi.h"
#include "scalar/promotion.h"

namespace tilefold::cpu {

LoopForm choose_form(const Problem& problem, const Tiling& tiling, const Target& target, bool reads_memory) {
  return problem.stage->visit(
      [&](const MapStage&) -> LoopForm { return choose_map_form(problem, tiling, target); },
      [&](const FoldStage&) -> LoopForm { return choose_fold_form(problem, tiling, target, reads_memory); },
      [&](const ScatterStage&) -> LoopForm { return choose_scatter_form(problem, tiling, target); },
      [&](const ScanStage&) -> LoopForm { return choose_scan_form(problem, tiling, target); },
      [&](const WindowStage&) -> LoopForm { return choose_window_form(problem, tiling, target); },
      [](const OneOf<SortStage, CustomStage> auto&) -> LoopForm {
        throw InternalError("the stage has no code of its own");
      });
}

bool outgrows_caches(const Stage& stage, const Platform& platform) {
  // A Platform describes only a core's own cache. The last cache is about this many times as large.
  constexpr int64_t kLastCacheRatio = 32;
  int64_t ratio = 0;
  for (int64_t i = 0; stage.elements.loads(i); ++i) ratio += stage.bytes_of_operand(i) / platform.local_bytes;
  return ratio >= kLastCacheRatio;
}

Access access_for(const Stage& stage, const Axis& axis, int64_t operand, int64_t min_step, int64_t max_step) {
  const int64_t item_bytes = bytes_of(stage.operands[operand].dtype);
  const int64_t stride = axis.stride_bytes[operand];
  const int64_t step = stride / item_bytes;
  if (stage.operands[operand].is_index() && stride != 0) return {};
  // With one element any step will do, and a step of 1 shares its code with dense arrays.
  if (axis.extent == 1 && stride != 0) return {1};
  if (stride % item_bytes != 0 || step < min_step || step > max_step) return {};
  return {step};
}

int64_t width_of_picked_rows(const Problem& problem, const Target& target, int64_t values) {
  int64_t item_bytes = 4;
  for (const Instruction& instruction : problem.stage->main_sweep().body.instructions) {
    if (instruction.op == Op::Load || is_float(instruction.dtype))
      item_bytes = std::max(item_bytes, bytes_of(instruction.dtype));
  }
  const int64_t registers = floor_power_of_two(std::max<int64_t>(registers_for_states(target) / values, 1));
  const int64_t columns = problem.layout.axes[problem.layout.innermost_a()].extent;
  return std::min({registers * target.vector_bytes / item_bytes, floor_power_of_two(columns), kCapacityUnit});
}

bool has_several_rows(const Layout& layout, const Tiling& tiling) {
  const int64_t rows = layout.innermost_a() - 2;
  return tiling.data.a_split_axis < rows || (tiling.data.a_split_axis == rows && tiling.data.a_chunk_length >= 2);
}

}  // namespace tilefold::cpu
