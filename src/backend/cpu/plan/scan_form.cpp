#include "backend/cpu/plan/form.h"

namespace tilefold::cpu {
namespace {

/// The steps of a piece are unrolled, so together they may cost no more than this.
constexpr int64_t kMaxUnrolledScanCost = 600;

/// A step down the columns takes a whole cache line, as far as the registers allow.
int64_t scan_width(const Problem& problem, int64_t columns, const Target& target) {
  if (columns == 1) return 1;
  const int64_t widest = bytes_of(std::ranges::max(problem.stage->scan().scanner.finish.params, {}, bytes_of));
  const int64_t item_bytes = lane_bytes(*problem.stage);
  if (problem.layout.ends_reduced())
    return std::clamp<int64_t>(target.vector_bytes / std::max(widest, item_bytes), kPieceSteps, 16);
  const int64_t lanes_that_fit =
      std::max(target.register_bytes() / total_bytes(problem.stage->scan().scanner.finish.params), kPieceSteps);
  const int64_t width =
      std::min({kCacheLineBytes / item_bytes, 4 * target.vector_bytes / widest, floor_power_of_two(lanes_that_fit)});
  return columns > kSmallExtent ? width : std::min(width, ceil_power_of_two(columns));
}

/// Pieces have two uses. Dense rows can be transposed a piece at a time. And down wide rows, no load has to wait for a
/// store that is a multiple of a page away, which the processor would mistake for the same address.
std::optional<ScanInPieces> pieces_for(const Problem& problem, const Tiling& tiling) {
  const Stage& stage = *problem.stage;
  const auto& order = problem.order_as<ScanOrder>();
  const int64_t run = problem.layout.axes[order.run_axis].extent;
  const bool is_tiny = problem.layout.ends_reduced() && run > 1 && run <= kTinyRun && tiling.block_length == run &&
                       tiling.may_specialise;
  // A piece must consist of whole intervals. It always stores, so a stage that may need a dry run cannot have pieces.
  if ((!is_tiny && kPieceSteps % order.interval_steps != 0) || !stage.outputs.checks.empty()) return std::nullopt;
  const int64_t steps = is_tiny ? run : kPieceSteps;
  const int64_t cost = stage.elements.body.cost() + stage.scan().scanner.cost() + stage.outputs.body.cost();
  if (steps * cost > kMaxUnrolledScanCost) return std::nullopt;
  return ScanInPieces{steps, is_tiny};
}

/// For an operand with dense rows, which are loaded as they lie and then rearranged.
std::optional<Access> rearranged_access(const Problem& problem, const ScanInPieces& pieces, int64_t operand) {
  const Layout& layout = problem.layout;
  const Operand& own = problem.stage->operands[operand];
  const int64_t along = layout.axes[problem.order_as<ScanOrder>().run_axis].stride_bytes[operand];
  const int64_t down = layout.axes[layout.innermost_a()].stride_bytes[operand];
  if (!layout.ends_reduced() || own.is_index() || std::abs(along) != bytes_of(own.dtype) || down == 0)
    return std::nullopt;
  if (pieces.is_whole_run && down == pieces.steps * bytes_of(own.dtype))
    return Access{.step = pieces.steps, .is_interleaved = true, .is_backward = along < 0};
  if (pieces.steps != kPieceSteps) return std::nullopt;
  return Access{.piece = pieces.steps, .is_backward = along < 0};
}

}  // namespace

ScanForm choose_scan_form(const Problem& problem, const Tiling& tiling, const Target& target) {
  const Stage& stage = *problem.stage;
  const Layout& layout = problem.layout;
  const auto& order = problem.order_as<ScanOrder>();
  const Axis& lanes = layout.axes[order.has_lanes() ? order.run_axis : layout.innermost_a()];
  ScanForm form{{ScanAlong{}}, order.lanes, order.interval_steps, tiling.key.is_group};
  if (order.has_stretches) form.loop = {ScanStretches{}};
  std::optional<ScanInPieces> pieces;
  if (!order.has_lanes()) {
    const bool cuts_columns = tiling.data.a_split_axis == layout.innermost_a();
    form.width = scan_width(problem, cuts_columns ? tiling.data.a_chunk_length : lanes.extent, target);
    form.loop = {ScanAcross{}};
    if (form.width > 1) pieces = pieces_for(problem, tiling);
    if (pieces) form.loop = {*pieces};
  }
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    const bool is_output = stage.operands[i].is_output;
    const Access direct =
        form.width == 1 ? Access{is_output ? 1 : 0} : access_for(stage, lanes, i, -1, is_output ? 1 : kMaxShuffledStep);
    form.access.push_back(pieces ? rearranged_access(problem, *pieces, i).value_or(direct) : direct);
  }
  return form;
}

}  // namespace tilefold::cpu
