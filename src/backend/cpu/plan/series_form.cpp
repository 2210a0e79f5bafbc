#include "backend/cpu/plan/series_form.h"

#include "backend/cpu/plan/series_tiling.h"
#include "kernel/series_order.h"

namespace tilefold::cpu {
namespace {

constexpr int64_t kMaxNearTableBytes = 512 << 10;

bool has_columns(const Problem& problem) { return innermost_filled_a(problem.layout) > problem.order.run_axis; }

/// Transposed in pieces of at most `most_piece` elements, if it lies along the runs.
Access access_across(const Problem& problem, const Axis& lanes, int64_t width, int64_t operand, int64_t most_piece) {
  const Operand& own = problem.stage->operands[operand];
  if (width == 1) return {own.is_output ? 1 : 0};
  const Axis& run = problem.layout.axes[problem.order.run_axis];
  const int64_t item_bytes = bytes_of(own.dtype);
  const int64_t piece = floor_power_of_two(std::min({most_piece, width, run.extent}));
  if (!own.is_index() && run.stride_bytes[operand] == item_bytes &&
      std::abs(lanes.stride_bytes[operand]) > item_bytes && piece > 1)
    return {.piece = piece};
  return access_for(*problem.stage, lanes, operand, -1, own.is_output ? 1 : kMaxShuffledStep);
}

}  // namespace

Form choose_window_form(const Problem& problem, const Axis& lanes, const Target& target) {
  const Stage& stage = *problem.stage;
  // Down columns a step takes a whole cache line. Two registers of float64 hide the latency of a combination.
  const int64_t line = has_columns(problem) ? kCacheLineBytes : target.vector_bytes;
  Form form{.width = std::min(std::clamp<int64_t>(line / lane_bytes(stage), 8, kSeriesRows),
                              ceil_power_of_two(lanes.extent))};
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i)
    form.element_access.push_back(
        access_across(problem, lanes, form.width, i, kPieceBytes / bytes_of(stage.operands[i].dtype)));
  return form;
}

Form choose_keyed_form(const Problem& problem, const Axis& lanes, const Target& target) {
  const Stage& stage = *problem.stage;
  const int64_t widest = bytes_of(std::ranges::max(stage.state_dtypes(), {}, bytes_of));
  const int64_t vector = std::min(target.vector_bytes * (has_columns(problem) ? 2 : 1) / widest, kSeriesRows);
  Form form{.width = std::min(std::max(vector, kScanPiece), ceil_power_of_two(lanes.extent)),
            .piece_steps = kScanPiece};
  form.has_far_table = form.width == 1 && stage.is<ScatterStage>() &&
                       stage.as<ScatterStage>()->group_count > kMaxNearTableBytes / total_bytes(stage.state_dtypes());
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    Access access = stage.elements.loads(i) ? access_across(problem, lanes, form.width, i, kScanPiece) : Access{0};
    if (access.piece > 0 && access.piece < kScanPiece) access = {};
    if (form.width == 1 && stage.elements.loads(i))
      access = access_for(stage, problem.layout.axes[problem.order.run_axis], i, -1, kMaxShuffledStep);
    form.element_access.push_back(access);
    form.output_access.push_back(stage.outputs.touches(i) ? access_across(problem, lanes, form.width, i, 1)
                                                          : Access{0});
  }
  return form;
}

}  // namespace tilefold::cpu
