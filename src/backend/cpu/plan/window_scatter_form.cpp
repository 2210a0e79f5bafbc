#include "backend/cpu/plan/costs.h"
#include "backend/cpu/plan/form.h"
#include "backend/cpu/plan/stage_tiling.h"

namespace tilefold::cpu {
namespace {

/// A larger table does not stay in a core's own caches.
constexpr int64_t kMaxNearTableBytes = 512 << 10;
/// With this many, a window's tail is a small part of what is transposed.
constexpr int64_t kMaxSpanIntervals = 8;

/// For a vector with a run in each lane. An operand with dense runs is transposed, `max_piece` elements at a time.
Access access_across(const Stage& stage, const Axis& run, const Axis& lanes, int64_t width, int64_t operand,
                     int64_t max_piece) {
  const Operand& own = stage.operands[operand];
  if (width == 1) return {own.is_output ? 1 : 0};
  const int64_t item_bytes = bytes_of(own.dtype);
  const int64_t piece = floor_power_of_two(std::min({max_piece, width, run.extent}));
  if (!own.is_index() && run.stride_bytes[operand] == item_bytes &&
      std::abs(lanes.stride_bytes[operand]) > item_bytes && piece > 1)
    return {.piece = piece};
  return access_for(stage, lanes, operand, -1, own.is_output ? 1 : kMaxShuffledStep);
}

}  // namespace

WindowForm choose_window_form(const Problem& problem, const Tiling& tiling, const Target& target) {
  const Stage& stage = *problem.stage;
  const int64_t run_axis = problem.order_as<WindowOrder>().run_axis;
  const Axis lanes = window_lanes(problem, tiling);
  // Down columns a step takes a whole cache line, if the prefix leaves half of the registers free. Two registers of
  // float64 hide the latency of a combination.
  const int64_t bytes = tiling.data.a_split_axis > run_axis ? kCacheLineBytes : target.vector_bytes;
  const int64_t lanes_that_fit = floor_power_of_two(
      std::max<int64_t>(target.register_bytes() / 2 / total_bytes(stage.scan().scanner.monoid.dtypes()), 1));
  WindowForm form{std::min(std::clamp<int64_t>(std::min(bytes / lane_bytes(stage), lanes_that_fit), 8, kRunsPerTile),
                           ceil_power_of_two(lanes.extent))};
  int64_t transposed_bytes = 0;
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    const int64_t item_bytes = bytes_of(stage.operands[i].dtype);
    form.access.push_back(
        access_across(stage, problem.layout.axes[run_axis], lanes, form.width, i, kPieceBytes / item_bytes));
    if (form.access[i].is_rearranged()) transposed_bytes += WindowOrder::kInterval * form.width * item_bytes;
  }
  if (transposed_bytes > 0)
    form.span_intervals = std::clamp<int64_t>(kFirstCacheBytes / 2 / transposed_bytes, 1, kMaxSpanIntervals);
  form.is_centred = stage.as<WindowStage>()->window.lead > 0;
  return form;
}

ScatterForm choose_scatter_form(const Problem& problem, const Tiling& tiling, const Target& target) {
  const Stage& stage = *problem.stage;
  const int64_t run_axis = problem.order_as<ScatterOrder>().run_axis;
  const Axis& run = problem.layout.axes[run_axis];
  const Axis& lanes = problem.layout.axes[tiling.data.a_split_axis];
  const int64_t widest = bytes_of(std::ranges::max(stage.state_dtypes(), {}, bytes_of));
  // Two registers share the work on each label.
  const int64_t bytes = 2 * target.vector_bytes;
  ScatterForm form{{ScatterAcross{}},
                   std::min(std::clamp(bytes / widest, kPieceSteps, kRunsPerTile), ceil_power_of_two(lanes.extent))};
  if (lanes.extent == 1)
    form.loop = {
        ScatterSingle{stage.as<ScatterStage>()->group_count > kMaxNearTableBytes / total_bytes(stage.state_dtypes())}};

  const auto element_access = [&](int64_t operand) {
    return form.loop.visit(
        [&](const ScatterAcross&) {
          const Access access = access_across(stage, run, lanes, form.width, operand, kPieceSteps);
          return access.piece > 0 && access.piece < kPieceSteps ? Access() : access;
        },
        [&](const ScatterSingle&) { return access_for(stage, run, operand, -1, kMaxShuffledStep); });
  };
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    form.element_access.push_back(stage.elements.loads(i) ? element_access(i) : Access{0});
    form.output_access.push_back(stage.outputs.touches(i) ? access_across(stage, run, lanes, form.width, i, 1)
                                                          : Access{0});
  }
  return form;
}

}  // namespace tilefold::cpu
