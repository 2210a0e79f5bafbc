#include "kernel/problem.h"

#include <algorithm>

#include "algebra/reducers.h"
#include "kernel/sampling.h"
#include "kernel/series_order.h"
#include "scalar/promotion.h"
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

bool is_float_sum(const Reducer& reducer) {
  const DType dtype = reducer.elements[0];
  const LeafPass& pass = reducer.passes[0];
  return reducer.passes.size() == 1 && reducer.elements.size() == 1 && is_float(dtype) && !is_half(dtype) &&
         pass.monoid.combine.instructions == op_monoid(Op::Add, dtype).combine.instructions &&
         pass.lift.instructions[pass.lift.results[0]].op == Op::Param;
}

/// Each float sum of products takes their two factors instead.
Stage with_fused_products(Stage stage) {
  Function& body = stage.elements.body;
  for (Fold& fold : stage.mutable_folds()) {
    const Instruction product = body.instructions[body.results[fold.elements[0]]];
    if (product.op != Op::Mul || !is_float_sum(fold.reducer)) continue;
    fold.reducer = product_sum_reducer(product.dtype);
    fold.elements = {std::ssize(body.results), std::ssize(body.results) + 1};
    body.results.insert(body.results.end(), {product.slots[0], product.slots[1]});
  }
  return stage;
}

/// The R axes that run backwards in memory, if the fold may as well take them from the other end.
AxisSet backward_axes(const Stage& stage) {
  AxisSet backward;
  if (!stage.is<FoldStage>() || !stage.is_commutative() || stage.reads_position()) return backward;
  for (const int64_t axis : list_of(stage.reduced)) {
    const auto may_turn = [&](const Operand& x) {
      return x.stride_bytes[axis] == 0 || (x.stride_bytes[axis] < 0 && !x.is_local);
    };
    backward[axis] = stage.operands[0].stride_bytes[axis] < 0 && std::ranges::all_of(stage.operands, may_turn);
  }
  return backward;
}

/// The same for A axes, if outputs are so few beside the elements that they may as well be stored backwards.
AxisSet backward_kept_axes(const Stage& stage) {
  constexpr int64_t kMinElementsPerOutput = 32;
  const int64_t elements = element_count(stage.shape, stage.reduced);
  AxisSet backward;
  if (!stage.is<FoldStage>() || elements < kMinElementsPerOutput) return backward;
  for (int64_t axis = 0; axis < stage.shape.size(); ++axis) {
    backward[axis] = !stage.reduced[axis] && std::ranges::count(stage.tile_axes, axis) == 0 &&
                     stage.operands[0].stride_bytes[axis] < 0 && stage.shape[axis] <= kSmallExtent;
    for (int64_t i = 0; stage.elements.loads(i); ++i) {
      if (stage.operands[i].stride_bytes[axis] > 0) backward.reset(axis);
    }
  }
  return backward;
}

/// The stores walk with the loads along the A axes. Without elements, the groups must still be visited.
Layout keyed_layout(const Stage& stage, Space space) {
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    if (!stage.outputs.touches(i)) continue;
    space.element_strides[i] = stage.operands[i].stride_bytes;
    for (const int64_t axis : list_of(stage.reduced)) space.element_strides[i][axis] = 0;
  }
  for (const int64_t axis : list_of(stage.reduced)) space.shape[axis] = std::max<int64_t>(space.shape[axis], 1);
  Layout layout = canonicalize(space);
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

}  // namespace

std::string Problem::order_text() const {
  if (const auto* own = stage->as<WindowStage>()) {
    const WindowOrder window(own->window);
    return fmt::format("a tail of {}, {} of {}, and a prefix", window.tail_length,
                       counted(window.block_intervals, "interval"), WindowOrder::kInterval);
  }
  if (const auto* own = stage->as<ScatterStage>()) {
    return fmt::format("a table of {} for every {}", counted(own->group_count, "group"),
                       counted(KeyedOrder(layout.reduced_count, own->group_count).part_length, "element"));
  }
  return order.to_string();
}

Problem problem_of(std::shared_ptr<const Stage> stage, std::optional<int64_t> leaf_steps) {
  if (stage->is<CustomStage>()) return {std::move(stage), {}, {}};
  if (const AxisSet backward = backward_axes(*stage) | backward_kept_axes(*stage); backward.any())
    stage = std::make_shared<const Stage>(reversed_along(*stage, backward));
  const bool takes_samples = is_sampled(*stage);
  if (takes_samples) stage = std::make_shared<const Stage>(with_samples(*stage));
  Space space{.shape = stage->shape,
              .reduced = stage->reduced,
              .element_strides = strides_within(*stage, stage->main_sweep()),
              .output_strides = strides_within(*stage, stage->outputs),
              .tracks_position = stage->reads_position(),
              .keeps_reduced_order = !stage->is_commutative()};
  if (stage->is<ScatterStage>()) {
    Layout layout = keyed_layout(*stage, space);
    const Order order{.run_axis = scanned_axis(layout)};
    return {std::move(stage), std::move(layout), order};
  }
  // Which tile axes stay apart depends on the kernel's other stages and on `out`, so it has no say in the order.
  const Layout untiled = canonicalize(space);
  Order order = choose_order(takes_samples ? without_sampled_folds(*stage) : *stage, untiled, leaf_steps);
  if (is_pairwise(*stage, untiled)) stage = std::make_shared<const Stage>(with_fused_products(*stage));
  for (const int64_t axis : stage->tile_axes) space.tiled.set(axis);
  if (stage->has_scan()) {
    // The stores walk with the loads, but have had no say in the order either.
    for (size_t i = 0; i < stage->operands.size(); ++i) space.element_strides[i] = stage->operands[i].stride_bytes;
    if (untiled.emptiness != Emptiness::None) space.reduced.reset();
  }
  Layout layout = canonicalize(space);
  if (stage->has_scan()) {
    order.run_axis = scanned_axis(layout);
  } else if (stage->has_folds()) {
    order.run_axis = same_run_axis(untiled, order.run_axis, layout);
  }
  return {std::move(stage), std::move(layout), order};
}

int64_t within_tile(const Stage& stage, const Operand& operand, const Dims& tile, int64_t bytes) {
  if (!operand.is_local) return bytes;
  std::vector<std::pair<int64_t, int64_t>> by_stride;
  by_stride.reserve(tile.size());
  for (int64_t i = 0; i < tile.size(); ++i) by_stride.emplace_back(operand.stride_bytes[stage.tile_axes[i]], i);
  std::ranges::sort(by_stride, std::greater());
  // From the outermost tile axis in, every whole run of it shrinks to the tile's share.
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
  layout.output_count = 1;
  for (Axis& axis : layout.output_axes) {
    restrict_axis(stage, tile, extents, axis);
    layout.output_count *= axis.extent;
  }
  return problem;
}

}  // namespace tilefold
