#include "backend/cpu/plan/form.h"

#include "backend/cpu/abi.h"
#include "support/text.h"

namespace tilefold::cpu {
namespace {

/// A body that costs more is not run twice.
constexpr int64_t kMaxRerunCost = 8;
/// The most that a piece of a scan may cost, since its steps are unrolled.
constexpr int64_t kMaxUnrolledScanCost = 600;
/// In a map, longer rows pay for their own start and end.
constexpr int64_t kMaxPackedColumns = 63;
/// Each takes up to 8 KiB of the stack.
constexpr int64_t kMaxSpreadOperands = 6;

Access element_access(const Problem& problem, const Form& form, int64_t operand) {
  const int64_t item_bytes = bytes_of(problem.stage->operands[operand].dtype);
  const Axis& lanes = problem.layout.axes[lane_axis(problem, form)];
  const Axis& run = problem.layout.axes[problem.order.run_axis];
  const bool is_dense = run.stride_bytes[operand] == item_bytes && !problem.stage->operands[operand].is_index();
  if (form.is_rowwise) return access_for(*problem.stage, run, operand, -1, kMaxShuffledStep);
  if (form.is_across() && is_dense && &run == &problem.layout.axes.back()) {
    if (form.run && *form.run <= kTinyRun && lanes.stride_bytes[operand] == *form.run * item_bytes) {
      return {.step = form.run, .is_interleaved = true};
    }
    const int64_t piece =
        floor_power_of_two(std::min({run.extent, form.leaf_steps, form.width, kPieceBytes / item_bytes}));
    if (piece > 1 && lanes.stride_bytes[operand] != 0) return {.piece = piece};
  }
  return access_for(*problem.stage, lanes, operand, -1, kMaxShuffledStep);
}

/// Each vector of columns that is loaded serves so many rows. A light body leaves most registers to the states.
int64_t block_rows(const Stage& stage) { return leaf_scalars(stage) == 1 && stage.elements.body.cost() <= 2 ? 6 : 4; }

/// More vectors in a row share each of its loads, as far as the registers go, and unless they would mostly lie past the
/// last column.
int64_t block_width(const Problem& problem, const Target& target) {
  const Stage& stage = *problem.stage;
  const int64_t for_states = (target.vector_bytes < 64 ? 16 : 32) * 3 / 4;
  const int64_t lanes = target.vector_bytes / lane_bytes(stage);
  const int64_t states = block_rows(stage) * leaf_scalars(stage) * (stage.elements.body.cost() > kMaxRerunCost ? 2 : 1);
  const int64_t columns = problem.layout.axes[problem.layout.innermost_a()].extent;
  int64_t width = std::min(lanes * floor_power_of_two(std::max<int64_t>(for_states / states, 1)), kCapacityUnit);
  while (width > lanes && ceil_align(columns, width) > ceil_align(columns, width / 2) * 6 / 5) width /= 2;
  return std::min(width, ceil_power_of_two(columns));
}

/// A step down the columns takes a whole cache line, unless they are fewer or its chains would not fit in registers.
int64_t across_bytes(const Problem& problem, const Form& form, const Target& target) {
  const Layout& layout = problem.layout;
  const bool has_few_lanes = !form.is_rowwise && target.vector_bytes < 8 * lane_bytes(*problem.stage);
  if (layout.ends_reduced()) return target.vector_bytes * (has_few_lanes ? 2 : 1);
  const int64_t accumulators = leaf_scalars(*problem.stage) + chained_scalars(*problem.stage) * (form.chains - 1);
  const int64_t most = accumulators <= 6 ? std::min(2 * target.vector_bytes, kCacheLineBytes) : target.vector_bytes;
  const int64_t columns = layout.axes[layout.innermost_a()].extent;
  if (columns > kSmallExtent) return most;
  return std::min(most, ceil_power_of_two(std::max<int64_t>(columns, 4)) * lane_bytes(*problem.stage));
}

bool needs_buffering(const Stage& stage) {
  const bool has_passes =
      std::ranges::any_of(stage.folds(), [](const Fold& fold) { return fold.reducer.passes.size() > 1; });
  return stage.elements.body.cost() > (has_passes ? kMaxRerunCost : kMaxRepeatedCost);
}

/// Whether a leaf across the columns is one stretch of memory, and none of its vectors spills into another row's.
bool has_narrow_columns(const Problem& problem, const Form& form) {
  constexpr int64_t kMaxRowBytes = 2048;
  const auto& [stage, layout, order] = problem;
  const int64_t columns = layout.axes.back().extent;
  const int64_t row_bytes = columns * bytes_of(stage->operands[0].dtype);
  return !layout.ends_reduced() && layout.axes[order.run_axis].stride_bytes[0] == row_bytes &&
         row_bytes <= kMaxRowBytes && (columns % form.width == 0 || columns == layout.output_count);
}

/// A core reads about four streams of memory a third faster than one. Each needs registers of its own, so only a fold
/// that waits for memory gains. Wide columns are many streams already.
int64_t streams_of(const Problem& problem, const Form& form) {
  const auto& [stage, layout, order] = problem;
  const std::vector<Fold>& folds = stage->folds();
  int64_t read = 0;
  for (int64_t i = 0; stage->elements.loads(i); ++i) {
    const Axis& run = layout.axes[order.run_axis];
    if (run.stride_bytes[i] != 0) read += bytes_of(stage->operands[i].dtype);
  }
  const int64_t lane = lane_bytes(*stage);
  if (form.run || read == 0 || read > 2 * lane || is_pairwise(*stage, layout)) return 1;
  if (form.is_across() || order.run_axis < layout.rank() - 1) {
    const bool is_one_stretch = form.period > 1 || (form.is_across() && has_narrow_columns(problem, form));
    return is_one_stretch && read == lane && is_light(*stage) ? 2 : 1;
  }
  if (is_light(*stage)) return read == lane ? 4 : 2;
  return folds.size() == 1 && !folds[0].mask && folds[0].reducer.reads_position() && !form.is_buffered ? 2 : 1;
}

/// Whether a tile has rows to spare, besides whole rows of columns.
bool has_rows(const Layout& layout, const TilingData& data, int64_t least) {
  const int64_t rows = layout.innermost_a() - 2;
  return data.a_split_idx < rows || (data.a_split_idx == rows && data.a_ub_factor >= least);
}

/// Nothing unless the rows of every operand lie end to end, or are spread.
std::optional<std::vector<Access>> packed_accesses(const Stage& stage, const Axis& rows, const Axis& columns) {
  std::vector<Access> accesses;
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    const bool is_per_row = columns.stride_bytes[i] == 0;
    Access& access = accesses.emplace_back(access_for(stage, is_per_row ? rows : columns, i, 0, 1));
    if (rows.stride_bytes[i] == columns.stride_bytes[i] * columns.extent) continue;
    if (!is_per_row && rows.stride_bytes[i] != 0) return std::nullopt;
    access.spread = is_per_row ? Access::Spread::PerRow : Access::Spread::PerColumn;
  }
  if (columns.extent <= kSmallExtent) return accesses;
  // Longer rows are spread by loops, which only an expensive body pays for more than once.
  const int64_t per_row = std::ranges::count(accesses, Access::Spread::PerRow, &Access::spread);
  const int64_t per_column = std::ranges::count(accesses, Access::Spread::PerColumn, &Access::spread);
  if (per_row > 1 + stage.outputs.body.cost() / 16 || per_row + per_column > kMaxSpreadOperands) return std::nullopt;
  return accesses;
}

/// A step down the columns takes a whole cache line, as far as the registers allow.
int64_t scan_width(const Problem& problem, int64_t columns, const Target& target) {
  if (columns == 1) return 1;
  const int64_t widest = bytes_of(std::ranges::max(problem.stage->scan().scanner.finish.params, {}, bytes_of));
  const int64_t item_bytes = lane_bytes(*problem.stage);
  if (problem.layout.ends_reduced())
    return std::clamp<int64_t>(target.vector_bytes / std::max(widest, item_bytes), kScanPiece, 16);
  const int64_t most = std::min(kCacheLineBytes / item_bytes, 4 * target.vector_bytes / widest);
  return columns > kSmallExtent ? most : std::min(most, ceil_power_of_two(columns));
}

/// Loads several steps at a time. Rows that lie along the run can then be transposed; and down wide rows no load waits
/// for a store whose address is a multiple of a page away, which the processor mistakes for its own.
void take_pieces(const Problem& problem, const Tiling& tiling, Form& form) {
  const auto& [stage, layout, order] = problem;
  const Axis& run = layout.axes[order.run_axis];
  const Axis& rows = layout.axes[layout.innermost_a()];
  const int64_t cost = stage->elements.body.cost() + stage->scan().scanner.cost() + stage->outputs.body.cost();
  const bool is_tiny =
      layout.ends_reduced() && run.extent > 1 && run.extent <= kTinyRun && tiling.block_length == run.extent;
  // Whole pieces must be whole intervals, and a dry run cannot hold its stores back.
  if ((!is_tiny && kScanPiece % form.leaf_steps != 0) || !stage->outputs.checks.empty()) return;
  const int64_t steps = is_tiny ? run.extent : kScanPiece;
  if (steps * cost > kMaxUnrolledScanCost) return;
  form.piece_steps = steps;
  if (is_tiny) form.run = steps;
  for (int64_t i = 0; i < std::ssize(stage->operands) && layout.ends_reduced(); ++i) {
    const int64_t item_bytes = bytes_of(stage->operands[i].dtype);
    if (stage->operands[i].is_index() || std::abs(run.stride_bytes[i]) != item_bytes || rows.stride_bytes[i] == 0)
      continue;
    const bool is_interleaved = is_tiny && rows.stride_bytes[i] == steps * item_bytes;
    if (!is_interleaved && steps != kScanPiece) continue;
    Access& access = form.element_access[i];
    access = is_interleaved ? Access{.step = steps, .is_interleaved = true} : Access{.piece = steps};
    access.is_backward = run.stride_bytes[i] < 0;
  }
}

std::string describe(const Access& access) {
  constexpr std::array kSpreads = {"", " per row", " per column"};
  const std::string direction = access.is_backward ? " backward" : "";
  if (access.piece > 0) return fmt::format("transposed {}{}", access.piece, direction);
  const std::string step =
      access.step ? fmt::format("{} {}", access.is_interleaved ? "interleaved" : "step", *access.step) : "strided";
  return step + direction + kSpreads[static_cast<size_t>(access.spread)];
}

}  // namespace

bool is_light(const Stage& stage) {
  const auto has_one_pass = [](const Fold& fold) { return fold.reducer.passes.size() == 1 && !fold.mask; };
  return std::ranges::all_of(stage.folds(), has_one_pass) && stage.main_sweep().body.cost() < kMaxRerunCost;
}

bool outgrows_caches(const Stage& stage, const Platform& platform) {
  // A Platform describes only a core's own cache. The last cache is about this many times as large.
  constexpr int64_t kLastCacheRatio = 32;
  int64_t ratio = 0;
  for (int64_t i = 0; stage.elements.loads(i); ++i) ratio += stage.bytes_of_operand(i) / platform.local_bytes;
  return ratio >= kLastCacheRatio;
}

Access access_for(const Stage& stage, const Axis& axis, int64_t operand, int64_t least_step, int64_t most_step) {
  const int64_t item_bytes = bytes_of(stage.operands[operand].dtype);
  const int64_t stride = axis.stride_bytes[operand];
  const int64_t step = stride / item_bytes;
  if (stage.operands[operand].is_index() && stride != 0) return {};
  // With one element any step will do, and this one shares its code with dense arrays.
  if (axis.extent == 1 && stride != 0) return {1};
  if (stride % item_bytes != 0 || step < least_step || step > most_step) return {};
  return {step};
}

std::string Form::to_string() const {
  return fmt::format(
      "lanes {}, width {}, period {}{}, rows {}, streams {}, leaf steps {}, chains {}{}{}{}, run {}, pieces {}; "
      "elements: {}; outputs: {}",
      lanes, width, has_any_period ? "up to " : "", period, block_rows, streams, leaf_steps, chains,
      is_rowwise ? ", rowwise" : "", is_buffered ? ", buffered" : "", has_far_table ? ", far table" : "",
      run ? std::to_string(*run) : "any", piece_steps, comma_separated(element_access, describe),
      comma_separated(output_access, describe));
}

int64_t lane_axis(const Problem& problem, const Form& form) {
  return form.is_across() || form.period > 1 ? problem.layout.innermost_a() : problem.order.run_axis;
}

Form choose_form(const Problem& problem, const Tiling& tiling, const Target& target, bool reads_memory) {
  const auto& [stage, layout, order] = problem;
  Form form{
      .lanes = order.lanes, .leaf_steps = order.leaf_steps, .chains = order.chains, .is_rowwise = order.is_rowwise};
  form.is_buffered = !order.is_rowwise && needs_buffering(*stage);
  if (order.chains == 1 && !form.is_buffered && is_pairwise(*stage, layout) && has_rows(layout, tiling.data, 2))
    form.block_rows = block_rows(*stage);
  form.width = form.is_across() ? across_bytes(problem, form, target) / lane_bytes(*stage) : order.lanes;
  if (form.block_rows > 1) form.width = block_width(problem, target);
  if (!form.is_across() && has_packed_columns(layout, order.run_axis)) form.period = layout.axes.back().extent;
  const int64_t run = layout.axes[order.run_axis].extent;
  const bool may_unroll = form.block_rows == 1 && !form.is_rowwise && stage->elements.body.cost() <= kMaxRepeatedCost;
  const bool is_short = order.run_axis == layout.rank() - 1 ? run <= kSmallExtent : run > 0 && run <= kTinyRun;
  if (may_unroll && is_short && run <= order.leaf_elements()) form.run = run;

  for (int64_t i = 0; i < std::ssize(stage->operands); ++i) {
    form.element_access.push_back(stage->elements.loads(i) ? element_access(problem, form, i) : Access{0});
    const bool is_lone_output = stage->operands[i].is_output && layout.output_count == 1;
    form.output_access.push_back(is_lone_output ? Access{1} : access_for(*stage, layout.output_axes.back(), i, 0, 1));
  }
  if (reads_memory) form.streams = streams_of(problem, form);
  return form;
}

Form choose_scan_form(const Problem& problem, const Tiling& tiling, const Target& target) {
  const auto& [stage, layout, order] = problem;
  const Axis& columns = layout.axes[layout.innermost_a()];
  const int64_t tile_columns =
      tiling.data.a_split_idx == layout.innermost_a() ? tiling.data.a_ub_factor : columns.extent;
  Form form{.lanes = order.lanes, .leaf_steps = order.leaf_steps, .is_buffered = tiling.key.is_group};
  form.width = form.is_across() ? scan_width(problem, tile_columns, target) : order.lanes;
  for (int64_t i = 0; i < std::ssize(stage->operands); ++i) {
    const bool is_output = stage->operands[i].is_output;
    const Axis& lanes = layout.axes[lane_axis(problem, form)];
    form.element_access.push_back(form.width == 1 ? Access{is_output ? 1 : 0}
                                                  : access_for(*stage, lanes, i, -1, is_output ? 1 : kMaxShuffledStep));
  }
  if (form.is_across() && form.width > 1) take_pieces(problem, tiling, form);
  return form;
}

Form choose_map_form(const Problem& problem, const Tiling& tiling, const Target& target) {
  const auto& [stage, layout, order] = problem;
  int64_t widest = lane_bytes(*stage);
  for (const Instruction& instruction : stage->outputs.body.instructions)
    widest = std::max(widest, bytes_of(instruction.dtype));
  Form form{.lanes = target.vector_bytes / widest};
  // Several registers at a time hide the latency of a polynomial, but multiply the code.
  const int64_t cost = stage->outputs.body.cost();
  form.width = std::min(form.lanes * (cost >= 16 && cost <= 64 ? 4 : 2), kCacheLineBytes);
  const Axis& columns = layout.axes[layout.innermost_a()];
  if (columns.extent > 1 && columns.extent <= kMaxPackedColumns && has_rows(layout, tiling.data, 2)) {
    if (const auto accesses = packed_accesses(*stage, layout.axes[layout.innermost_a() - 2], columns)) {
      form.has_any_period = columns.extent > kSmallExtent;
      form.period = form.has_any_period ? kMaxPackedColumns : columns.extent;
      form.width = std::min(form.width, 2 * form.lanes);
      form.output_access = *accesses;
      return form;
    }
  }
  for (int64_t i = 0; i < std::ssize(stage->operands); ++i) {
    const bool is_output = stage->operands[i].is_output;
    form.output_access.push_back(access_for(*stage, columns, i, is_output ? 1 : -1, is_output ? 1 : kMaxShuffledStep));
    const bool has_outer_axis = layout.innermost_a() > 0 && layout.axes[layout.innermost_a() - 2].extent > 1;
    if (has_outer_axis && layout.axes[layout.innermost_a() - 2].stride_bytes[i] == 0)
      form.output_access.back().spread = Access::Spread::PerColumn;
  }
  return form;
}

}  // namespace tilefold::cpu
