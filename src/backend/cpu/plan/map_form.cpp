#include "backend/cpu/plan/form.h"

namespace tilefold::cpu {
namespace {

/// Each takes up to 8 KiB of the stack.
constexpr int64_t kMaxBroadcastOperands = 6;

/// Gives nothing unless the rows of every operand lie end to end or are broadcast.
std::optional<MapPacked> packed_loop(const Stage& stage, const Axis& rows, const Axis& columns, bool may_specialise) {
  using enum MapPacked::Broadcast;
  MapPacked loop;
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    if (rows.stride_bytes[i] == columns.stride_bytes[i] * columns.extent) {
      loop.broadcasts.push_back(None);
    } else if (columns.stride_bytes[i] == 0 || rows.stride_bytes[i] == 0) {
      loop.broadcasts.push_back(columns.stride_bytes[i] == 0 ? PerRow : PerColumn);
    } else {
      return std::nullopt;
    }
  }
  if (columns.extent <= kSmallExtent && may_specialise) {
    loop.columns = columns.extent;
    return loop;
  }
  // For longer rows an operand is expanded by a loop. Several such loops in every row pay only for an expensive body.
  const int64_t per_row = std::ranges::count(loop.broadcasts, PerRow);
  const int64_t per_column = std::ranges::count(loop.broadcasts, PerColumn);
  const bool is_longer = columns.extent > kSmallExtent;
  if ((is_longer && per_row > 1 + stage.outputs.body.cost() / 16) || per_row + per_column > kMaxBroadcastOperands)
    return std::nullopt;
  return loop;
}

/// Several registers at a time hide the latency of a polynomial, but multiply the size of the code. Two narrow ones are
/// less than a cache line, which would then be prefetched twice.
int64_t registers_for(int64_t cost, const Target& target) {
  const bool is_narrow = 2 * target.vector_bytes < kCacheLineBytes;
  return (cost >= 16 || is_narrow) && cost <= 64 ? 4 : 2;
}

MapForm choose_map_loop(const Problem& problem, const Tiling& tiling, const Target& target) {
  const Stage& stage = *problem.stage;
  const Layout& layout = problem.layout;
  int64_t widest = lane_bytes(stage);
  for (const Instruction& instruction : stage.outputs.body.instructions)
    widest = std::max(widest, bytes_of(instruction.dtype));
  const int64_t lanes = target.vector_bytes / widest;
  const int64_t cost = stage.outputs.body.cost();
  const int64_t width = std::min(lanes * registers_for(cost, target), kCacheLineBytes);

  const Axis& columns = layout.axes[layout.innermost_a()];
  Accesses accesses;
  if (columns.extent > 1 && columns.extent <= kMaxPackedColumns && has_several_rows(layout, tiling)) {
    const Axis& rows = layout.axes[layout.innermost_a() - 2];
    if (const std::optional<MapPacked> packed = packed_loop(stage, rows, columns, tiling.may_specialise)) {
      for (int64_t i = 0; i < std::ssize(stage.operands); ++i)
        accesses.push_back(access_for(stage, columns.stride_bytes[i] == 0 ? rows : columns, i, 0, 1));
      return {{*packed}, std::min(width, 2 * lanes), lanes, accesses};
    }
  }
  const int64_t row_width = picks_rows(stage, layout) ? width_of_picked_rows(problem, target, 1 + cost / 8) : 0;
  const bool has_rows = layout.innermost_a() > 0 && layout.axes[layout.innermost_a() - 2].extent > 1;
  MapAlong along;
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    const bool is_output = stage.operands[i].is_output;
    accesses.push_back(access_for(stage, columns, i, is_output ? 1 : -1, is_output ? 1 : kMaxShuffledStep));
    along.is_cached.push_back(has_rows && layout.axes[layout.innermost_a() - 2].stride_bytes[i] == 0);
  }
  const bool is_short = columns.extent >= lanes && columns.extent <= kMaxPackedColumns && columns.extent % width != 0;
  if (is_short && row_width == 0 && has_several_rows(layout, tiling)) return {{MapShort{}}, lanes, lanes, accesses};
  return {{along}, std::max(width, row_width), lanes, accesses};
}

}  // namespace

MapForm choose_map_form(const Problem& problem, const Tiling& tiling, const Target& target) {
  MapForm form = choose_map_loop(problem, tiling, target);
  const std::vector<Operand>& operands = problem.stage->operands;
  for (const Store& store : problem.stage->outputs.stores) {
    const auto loads_it = [&](const Operand& x) { return !x.is_output && x.buffer == operands[store.operand].buffer; };
    if (std::ranges::any_of(operands, loads_it)) form.overwritten.push_back(store.operand);
  }
  return form;
}

}  // namespace tilefold::cpu
