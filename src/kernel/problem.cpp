#include "kernel/problem.h"

#include <algorithm>
#include <utility>

#include "algebra/reducers.h"
#include "kernel/fused_products.h"
#include "kernel/sampling.h"
#include "support/text.h"

namespace tilefold {
namespace {

std::vector<Dims> strides_within(const Stage& stage, const Sweep& sweep) {
  const std::vector<int64_t> zeros(stage.shape.size());
  std::vector<Dims> strides;
  strides.reserve(stage.operands.size());
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i)
    strides.push_back(sweep.touches(i) ? stage.operands[i].stride_bytes : Dims(zeros));
  return strides;
}

void restrict_axis(const Stage& stage, const Dims& tile, const Dims& extents, Axis& axis) {
  const auto* found = std::ranges::find(stage.tile_axes, axis.source);
  if (found != stage.tile_axes.end())
    axis.extent = axis.extent / stage.shape[*found] * extents[found - stage.tile_axes.begin()];
  for (size_t i = 0; i < stage.operands.size(); ++i)
    axis.stride_bytes[i] = within_tile(stage, stage.operands[i], tile, axis.stride_bytes[i]);
}

bool may_take_one_pass(const Fold& fold) {
  using enum Reducer::Kind;
  const Reducer& reducer = fold.reducer;
  return (reducer.kind == ArgMax || reducer.kind == ArgMin) && !fold.mask && reducer.elements[0] != DType::Bool;
}

Stage with_one_pass_positions(Stage stage) {
  for (Fold& fold : stage.mutable_folds()) {
    const Op op = fold.reducer.kind == Reducer::Kind::ArgMax ? Op::Max : Op::Min;
    if (may_take_one_pass(fold)) fold.reducer = one_pass_arg_extreme_reducer(op, fold.reducer.elements[0]);
  }
  return stage;
}

/// The R axes that run backwards in memory, if reading them forwards gives an equally good result.
AxisSet backward_reduced_axes(const Stage& stage) {
  AxisSet backward;
  if (!stage.is_commutative() || stage.reads_position()) return backward;
  for (const int64_t axis : list_of(stage.reduced)) {
    const auto may_reverse = [&](const Operand& x) {
      return x.stride_bytes[axis] == 0 || (x.stride_bytes[axis] < 0 && !x.is_local);
    };
    backward[axis] = stage.operands[0].stride_bytes[axis] < 0 && std::ranges::all_of(stage.operands, may_reverse);
  }
  return backward;
}

/// The short A axes that run backwards in memory. Reading them forwards means storing the outputs backwards, which
/// costs little if each output has many elements.
AxisSet backward_kept_axes(const Stage& stage) {
  constexpr int64_t kMinElementsPerOutput = 32;
  const int64_t elements = element_count(stage.shape, stage.reduced);
  AxisSet backward;
  if (elements < kMinElementsPerOutput) return backward;
  for (int64_t axis = 0; axis < stage.shape.size(); ++axis) {
    backward[axis] = !stage.reduced[axis] && std::ranges::count(stage.tile_axes, axis) == 0 &&
                     stage.operands[0].stride_bytes[axis] < 0 && stage.shape[axis] <= kSmallExtent;
    for (int64_t i = 0; stage.elements.loads(i); ++i) {
      if (stage.operands[i].stride_bytes[axis] > 0) backward.reset(axis);
    }
  }
  return backward;
}

Space space_of(const Stage& stage) {
  return {.shape = stage.shape,
          .reduced = stage.reduced,
          .element_strides = strides_within(stage, stage.main_sweep()),
          .output_strides = strides_within(stage, stage.outputs),
          .tracks_position = stage.reads_position(),
          .keeps_reduced_order = !stage.is_commutative()};
}

/// Keeps the tile axes apart. Which axes those are depends on the kernel's other stages and on `out`, so an order must
/// be chosen from the layout without them.
Layout tiled_layout(const Stage& stage, Space space) {
  for (const int64_t axis : stage.tile_axes) space.tiled.set(axis);
  return canonicalize(space);
}

/// A scan or a window stores at every element, so its layout has the strides of the outputs too.
Layout scan_layout(const Stage& stage) {
  Space space = space_of(stage);
  for (size_t i = 0; i < stage.operands.size(); ++i) space.element_strides[i] = stage.operands[i].stride_bytes;
  if (stage.is_empty()) space.reduced.reset();
  return tiled_layout(stage, space);
}

/// The outputs follow the inputs along the A axes. An empty R axis gets one element, since the groups or slots are
/// stored even if they have none.
Layout scatter_layout(const Stage& stage) {
  Space space = space_of(stage);
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    if (!stage.outputs.touches(i)) continue;
    space.element_strides[i] = stage.operands[i].stride_bytes;
    for (const int64_t axis : list_of(stage.reduced)) space.element_strides[i][axis] = 0;
  }
  for (const int64_t axis : list_of(stage.reduced)) space.shape[axis] = std::max<int64_t>(space.shape[axis], 1);
  if (stage.is<SortStage>()) space.shape[0] = 1;
  Layout layout = tiled_layout(stage, space);
  if (stage.is_empty()) layout.reduced_count = 0;
  return layout;
}

/// The R axis of `layout` that is `run_axis` of `untiled`. The two layouts differ only in how their A axes are merged.
int64_t same_run_axis(const Layout& untiled, int64_t run_axis, const Layout& layout) {
  const Axis& run = untiled.axes[run_axis];
  for (int64_t axis = layout.innermost_r(); axis > 0 && run.extent > 1; axis -= 2) {
    if (layout.axes[axis].extent == run.extent && layout.axes[axis].source == run.source) return axis;
  }
  return layout.innermost_r();
}

Problem fold_problem(std::shared_ptr<const Stage> stage, std::optional<int64_t> leaf_steps) {
  if (const AxisSet backward = backward_reduced_axes(*stage) | backward_kept_axes(*stage); backward.any())
    stage = std::make_shared<const Stage>(reversed_along(*stage, backward));
  if (std::ranges::any_of(stage->folds(), may_take_one_pass))
    stage = std::make_shared<const Stage>(with_one_pass_positions(*stage));
  const bool takes_samples = is_sampled(*stage);
  if (takes_samples) stage = std::make_shared<const Stage>(with_samples(*stage));
  const Space space = space_of(*stage);
  const Layout untiled = canonicalize(space);
  FoldOrder order = choose_fold_order(takes_samples ? without_sampled_folds(*stage) : *stage, untiled, leaf_steps);
  if (is_pairwise(*stage, untiled)) stage = std::make_shared<const Stage>(with_fused_products(*stage));
  Layout layout = tiled_layout(*stage, space);
  order.run_axis = same_run_axis(untiled, order.run_axis, layout);
  return {std::move(stage), std::move(layout), order};
}

Problem scatter_problem(std::shared_ptr<const Stage> stage, int64_t groups) {
  if (is_sampled(*stage)) stage = std::make_shared<const Stage>(with_samples(*stage));
  Layout layout = scatter_layout(*stage);
  const ScatterOrder order = choose_scatter_order(layout, groups);
  return {std::move(stage), std::move(layout), order};
}

Problem sort_problem(const std::shared_ptr<const Stage>& stage) {
  const Dims outputs = stage->outputs_shape();
  const Dims reduced = list_of(stage->reduced);
  SortOrder order{{outputs[0]}, {reduced.size() > 1 ? outputs[reduced[1]] : 1}};
  for (int64_t i = 0; i < std::ssize(stage->operands); ++i) {
    const Dims& strides = stage->operands[i].stride_bytes;
    order.levels.stride_bytes.push_back(strides[0]);
    order.slots.stride_bytes.push_back(reduced.size() > 1 && stage->outputs.touches(i) ? strides[reduced[1]] : 0);
  }
  Layout layout = scatter_layout(*stage);
  if (order.levels.extent == 0 || order.slots.extent == 0) {
    layout.emptiness = Emptiness::EmptyA;
    layout.output_count = 0;
  }
  return {stage, std::move(layout), std::move(order)};
}

}  // namespace

std::string Problem::order_text() const {
  return stage->visit([](const OneOf<MapStage, SortStage, CustomStage> auto&) { return std::string(); },
                      [&](const FoldStage&) {
                        const auto& own = order_as<FoldOrder>();
                        return fmt::format("leaves of {} steps in {} lanes and {} chains along axis {}", own.leaf_steps,
                                           own.lanes, own.chains, own.run_axis);
                      },
                      [&](const ScatterStage& scatter) {
                        return fmt::format("a table of {} for every {}", counted(scatter.group_count, "group"),
                                           counted(order_as<ScatterOrder>().part_length, "element"));
                      },
                      [&](const ScanStage&) {
                        const auto& own = order_as<ScanOrder>();
                        return fmt::format("a carry every {} steps of {} {}lanes along axis {}", own.interval_steps,
                                           own.lanes, own.has_stretches ? "stretched " : "", own.run_axis);
                      },
                      [&](const WindowStage&) {
                        const auto& own = order_as<WindowOrder>();
                        return fmt::format("a tail of {}, {} of {}, and a prefix", own.tail_length,
                                           counted(own.block_intervals, "interval"), WindowOrder::kInterval);
                      });
}

Problem problem_of(const std::shared_ptr<const Stage>& stage, std::optional<int64_t> leaf_steps) {
  return stage->visit(
      [&](const MapStage&) { return Problem{stage, tiled_layout(*stage, space_of(*stage)), NoOrder{}}; },
      [&](const FoldStage&) { return fold_problem(stage, leaf_steps); },
      [&](const ScatterStage& own) { return scatter_problem(stage, own.group_count); },
      [&](const ScanStage& own) {
        // The order comes from the inputs alone, so that `out` cannot change it.
        ScanOrder order = choose_scan_order(own.scan.scanner, canonicalize(space_of(*stage)), leaf_steps);
        Layout layout = scan_layout(*stage);
        order.run_axis = innermost_run_axis(layout);
        return Problem{stage, std::move(layout), order};
      },
      [&](const WindowStage& own) {
        Layout layout = scan_layout(*stage);
        const WindowOrder order(innermost_run_axis(layout), own.window);
        return Problem{stage, std::move(layout), order};
      },
      [&](const SortStage&) { return sort_problem(stage); },
      [&](const CustomStage&) { return Problem{stage, {}, NoOrder{}}; });
}

Axis group_axis_of(const Stage& stage) {
  const int64_t first_reduced = list_of(stage.reduced)[0];
  Axis axis{stage.as<ScatterStage>()->group_count};
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i)
    axis.stride_bytes.push_back(stage.outputs.touches(i) ? stage.operands[i].stride_bytes[first_reduced] : 0);
  return axis;
}

int64_t within_tile(const Stage& stage, const Operand& operand, const Dims& tile, int64_t bytes) {
  if (!operand.is_local) return bytes;
  std::vector<std::pair<int64_t, int64_t>> by_stride;
  by_stride.reserve(tile.size());
  for (int64_t i = 0; i < tile.size(); ++i) by_stride.emplace_back(operand.stride_bytes[stage.tile_axes[i]], i);
  std::ranges::sort(by_stride, std::greater());
  // From the outermost tile axis inwards, each whole length of the axis shrinks to the length that a tile has of it.
  for (const auto& [stride, i] : by_stride) {
    const int64_t run = stride * stage.shape[stage.tile_axes[i]];
    bytes = bytes / run * (stride * tile[i]) + bytes % run;
  }
  return bytes;
}

Problem restricted(Problem problem, const Dims& tile, const Dims& extents) {
  const Stage& stage = *problem.stage;
  Layout& layout = problem.layout;
  for (Axis& axis : layout.axes) restrict_axis(stage, tile, extents, axis);
  if (auto* sort = std::get_if<SortOrder>(&problem.order)) {
    for (Axis* axis : {&sort->levels, &sort->slots}) restrict_axis(stage, tile, extents, *axis);
  }
  layout.output_count = 1;
  for (Axis& axis : layout.output_axes) {
    restrict_axis(stage, tile, extents, axis);
    layout.output_count *= axis.extent;
  }
  return problem;
}

}  // namespace tilefold
