#include "backend/cpu/plan/transposition.h"

#include <algorithm>
#include <cstdlib>

#include "support/arithmetic.h"

namespace tilefold::cpu {
namespace {

constexpr int64_t kMinTransposedElements = 1024;
/// A shorter axis fills too little of a vector.
constexpr int64_t kMinBlockColumns = 16;
/// A staged operand is read or written in runs of this length, if there is room.
constexpr int64_t kStagedRunBytes = 256;

std::optional<int64_t> dense_axis_of(const Problem& problem, int64_t operand) {
  const Operand& own = problem.stage->operands[operand];
  for (int64_t axis = 0; axis < problem.layout.rank() && !own.is_index(); axis += 2) {
    const Axis& candidate = problem.layout.axes[axis];
    if (candidate.extent > 1 && candidate.stride_bytes[operand] == bytes_of(own.dtype)) return axis;
  }
  return std::nullopt;
}

/// Vectors lie along the results' dense axis if that is long enough, since scattered stores cost more than such loads.
std::optional<Transposition> crossed_axes(const Problem& problem) {
  const Stage& stage = *problem.stage;
  const std::vector<Axis>& axes = problem.layout.axes;
  const std::optional<int64_t> stored = dense_axis_of(problem, stage.outputs.stores[0].operand);
  for (int64_t i = 0; stored && i < std::ssize(stage.operands); ++i) {
    const std::optional<int64_t> own = dense_axis_of(problem, i);
    if (!own || std::abs(axes[*stored].stride_bytes[i]) <= bytes_of(stage.operands[i].dtype)) continue;
    if (axes[*stored].extent >= kMinBlockColumns) return Transposition{.rows = *own, .columns = *stored};
    if (axes[*own].extent >= kMinBlockColumns) return Transposition{.rows = *stored, .columns = *own};
  }
  return std::nullopt;
}

bool needs_staging(const Problem& problem, const Transposition& plan, int64_t operand) {
  const Operand& own = problem.stage->operands[operand];
  const Axis& columns = problem.layout.axes[plan.columns];
  return dense_axis_of(problem, operand) == plan.rows &&
         !access_for(*problem.stage, columns, operand, -1, own.is_output ? 1 : kMaxShuffledStep).step;
}

}  // namespace

std::optional<Transposition> transposition_of(const Problem& problem) {
  const Stage& stage = *problem.stage;
  if (!stage.is_map() || stage.outputs.stores.empty() || problem.layout.output_count < kMinTransposedElements ||
      std::ranges::any_of(stage.operands, &Operand::is_address))
    return std::nullopt;
  std::optional<Transposition> plan = crossed_axes(problem);
  if (!plan) return plan;

  Axis rows = problem.layout.axes[plan->rows];
  Axis columns = problem.layout.axes[plan->columns];
  int64_t point_bytes = 0;
  int64_t narrowest = 8;
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    if (!needs_staging(problem, *plan, i)) continue;
    plan->staged.push_back({i, bytes_of(stage.operands[i].dtype), 0, 0});
    point_bytes += plan->staged.back().item_bytes;
    narrowest = std::min(narrowest, plan->staged.back().item_bytes);
  }
  // Without buffers, the block's part of an interleaved operand must stay in cache from one row to the next.
  point_bytes = std::max(point_bytes, narrowest);
  const int64_t points = Transposition::kBufferBytes * 2 / 3 / point_bytes;
  if (points < kMinBlockColumns * kMinBlockColumns) return std::nullopt;
  const int64_t most_rows = std::min(kStagedRunBytes / narrowest, points / (2 * kMinBlockColumns));
  rows.extent = plan->block_rows = rows.extent < most_rows * 3 / 2 ? rows.extent : most_rows;
  columns.extent = plan->block_columns = std::min(columns.extent, floor_power_of_two(points / rows.extent));

  for (int64_t offset = 0; Transposition::Staged & own : plan->staged) {
    own.offset = offset;
    // The padding keeps the rows from competing for the same sets of the cache.
    own.pitch = (columns.extent + kMinBlockColumns / 2) * own.item_bytes;
    offset += rows.extent * own.pitch;
    rows.stride_bytes[own.operand] = own.pitch;
    columns.stride_bytes[own.operand] = own.item_bytes;
  }
  plan->block = problem;
  plan->block.layout.axes = {rows, Axis{1, std::vector<int64_t>(stage.operands.size())}, columns};
  return plan;
}

}  // namespace tilefold::cpu
