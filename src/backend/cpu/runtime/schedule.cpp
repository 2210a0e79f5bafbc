#include "backend/cpu/runtime/schedule.h"

#include <algorithm>

#include "backend/cpu/plan/pairwise_body.h"
#include "backend/cpu/runtime/prefetch.h"
#include "support/arithmetic.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

/// Over the outputs of an A axis, or the items of an R axis's tree.
Loop loop_over(const Problem& problem, int64_t axis) {
  const Axis& own = problem.layout.axes[axis];
  if (!Layout::is_reduced(axis)) return {own.extent, step_along(own)};
  const auto& order = problem.order_as<FoldOrder>();
  Loop loop{order.item_count(problem.layout, axis), step_along(own, order.item_elements(axis))};
  if (axis == order.run_axis) loop.step[Cursor::RunLeft] = -order.leaf_elements();
  return loop;
}

/// Over the R axes of a fold, down to the one that is cut into chunks of this many elements.
ChunkedLoops tree_chunks(const Problem& problem, int64_t cut_axis, int64_t elements) {
  std::vector<Loop> loops;
  for (int64_t axis = 1; axis <= cut_axis; axis += 2) loops.push_back(loop_over(problem, axis));
  return {std::move(loops), ceil_div(elements, problem.order_as<FoldOrder>().item_elements(cut_axis))};
}

/// A loop for each axis within one tile. Their steps have no `Entry` yet.
std::vector<Loop> tile_loops(const Problem& problem, const TilingData& data, int64_t tile_items) {
  std::vector<Loop> loops;
  for (int64_t axis = 0; axis < problem.layout.rank(); ++axis) {
    Loop& loop = loops.emplace_back(loop_over(problem, axis));
    if (axis < (Layout::is_reduced(axis) ? data.r_split_axis : data.a_split_axis)) loop.count = 1;
  }
  loops[data.a_split_axis].count = data.a_chunk_length;
  loops[data.r_split_axis].count = tile_items;
  return loops;
}

/// The axes that need a loop, in the order of memory. FoldBlocked needs the columns and then the rows last.
std::vector<int64_t> nested_axes(const std::vector<Loop>& loops, const Layout& layout, const FoldForm& form) {
  std::vector<int64_t> last;
  if (form.loop.is<FoldBlocked>()) last = {layout.innermost_a(), layout.innermost_a() - 2};
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < layout.rank(); ++axis) {
    if (loops[axis].count > 1 && std::ranges::count(last, axis) == 0) axes.push_back(axis);
  }
  return concat(axes, last);
}

Loop rows_of(const std::vector<Axis>& outputs, int64_t columns) {
  const Axis& last = outputs.back();
  if (columns == 0 || last.extent % columns != 0) return {};
  if (last.extent > columns || outputs.size() == 1) return {last.extent / columns, step_along(last, columns)};
  const Axis& rows = outputs[outputs.size() - 2];
  return {rows.extent, step_along(rows)};
}

}  // namespace

ChunkedLoops::ChunkedLoops(std::vector<Loop> all, int64_t chunk_length)
    : loops(std::move(all)),
      factor(chunk_length),
      chunks_per_row(ceil_div(loops.back().count, factor)),
      chunk_count(chunks_per_row) {
  for (size_t i = 0; i + 1 < loops.size(); ++i) chunk_count *= loops[i].count;
}

ChunkedLoops output_tiles(const Layout& layout, const Tiling& tiling) {
  std::vector<Loop> loops;
  for (int64_t axis = 0; axis <= tiling.data.a_split_axis; axis += 2)
    loops.push_back({layout.axes[axis].extent, step_along(layout.axes[axis])});
  return {std::move(loops), tiling.data.a_chunk_length};
}

Cursor step_along(const Axis& axis, int64_t elements) {
  Cursor step(std::ssize(axis.stride_bytes));
  step[Cursor::Position] = axis.position_stride * elements;
  for (int64_t i = 0; i < std::ssize(axis.stride_bytes); ++i)
    step[Cursor::Addresses + i] = axis.stride_bytes[i] * elements;
  return step;
}

ChunkedLoops::Chunk ChunkedLoops::seek(int64_t chunk, Cursor& cursor) const {
  if (chunk == 0) return {0, factor};
  const Loop& cut = loops.back();
  const int64_t row = chunk / chunks_per_row;
  const int64_t first = chunk % chunks_per_row * factor;
  cursor.advance(cut.step, first);
  for (int64_t i = std::ssize(loops) - 1, rest = row; i-- > 0; rest /= loops[i].count) {
    cursor.advance(loops[i].step, rest % loops[i].count);
  }
  return {row * cut.count + first, std::min(factor, cut.count - first)};
}

Schedule::Schedule(const Problem& problem, const Tiling& tiling, const FoldForm& form, const Surroundings& surroundings)
    : tiles(output_tiles(problem.layout, tiling)), slots_per_step(tiling.data.a_inner_size) {
  const Layout& layout = problem.layout;
  const auto& order = problem.order_as<FoldOrder>();
  const TilingData& data = tiling.data;
  const ChunkedLoops r_chunks = tree_chunks(problem, data.r_split_axis, data.r_chunk_length);
  tree = r_chunks.loops;
  tile_items = r_chunks.factor;
  run_length = layout.axes[order.run_axis].extent;
  std::vector<Loop> loops = tile_loops(problem, data, tile_items);
  columns = loop_over(problem, layout.innermost_a());
  if (tiling.panel_columns > 0) {
    panels = ceil_div(columns.count, tiling.panel_columns);
    loops[layout.innermost_a()].count = tiling.panel_columns;
  }

  int64_t entries = order.lanes;
  for (int64_t axis = layout.innermost_a(); axis >= 0; axis -= 2) {
    loops[axis].step[Cursor::Entry] = entries;
    entries *= loops[axis].count;
  }
  if (form.spans_columns()) {
    Loop& vectors = loops[layout.innermost_a()];
    row_entries = vectors.count * order.lanes;
    vectors = {ceil_div(row_entries, form.width), step_along(layout.axes[layout.innermost_a()], form.width)};
    vectors.step[Cursor::Entry] = form.width;
    vectors.step[Cursor::ColumnsLeft] = -form.width;
    cuts_columns = form.has_output_per_lane() && data.a_split_axis == layout.innermost_a();
    // A row's last vector spills into the next row, which is written later, or past the last.
    entries += vectors.count * form.width - row_entries;
  }
  block_entries = ceil_align(entries, form.width);

  int64_t tile_entries = block_entries;
  for (int64_t axis = data.r_split_axis; axis < layout.rank(); axis += 2) {
    loops[axis].step[Cursor::Entry] = tile_entries;
    if (axis > data.r_split_axis && loops[axis].count > 1)
      inner_merges.insert(inner_merges.begin(), {loops[axis].count, tile_entries});
    tile_entries *= loops[axis].count;
  }

  const std::vector<int64_t> nested = nested_axes(loops, layout, form);
  nest.resize(std::max<int64_t>(2 - std::ssize(nested), 0));
  for (const int64_t axis : nested) {
    if (axis == data.a_split_axis) a_cut_loop = std::ssize(nest);
    if (axis == data.r_split_axis) r_cut_loop = std::ssize(nest);
    if (axis == layout.innermost_a() && panels > 1) panel_loop = std::ssize(nest);
    nest.push_back(loops[axis]);
  }
  Steps steps{.outer = nest[nest.size() - 2].step,
              .inner = nest.back().step,
              .lane = step_along(layout.axes[form.spans_columns() ? layout.innermost_a() : order.run_axis]),
              .run = step_along(layout.axes[order.run_axis])};
  if (form.loop.is<FoldPacked>()) steps.run[Cursor::ColumnsLeft] = columns.count;
  aim_fold_prefetches(problem, form, surroundings, row_entries, steps);
  leaf_steps = steps.packed(std::ssize(problem.stage->operands));

  int64_t depth = 0;
  for (const Loop& loop : tree) depth += ceil_log2(loop.count);
  task_capacity = ceil_align(depth * block_entries + tile_entries, kCapacityUnit) + kCapacityUnit;

  if (tiling.key.is_group) add_subtrees(tree_chunks(problem, data.r_group_axis, data.r_group_length));

  for (const Axis& axis : layout.output_axes) output_loops.push_back({axis.extent, step_along(axis)});
  output_rows = rows_of(layout.output_axes, columns.count);
  for (const DType dtype : problem.stage->state_dtypes()) {
    scalar_bytes.push_back(bytes_of(dtype));
    state_bytes += bytes_of(dtype);
  }
  if (form.loop.is<FoldBlocked>()) {
    const PairwiseBody body(problem.stage->elements, form.element_access);
    panel_bytes = ceil_align(row_entries, form.width) * (std::min(order.leaf_steps, run_length) + 1) *
                  total_bytes(body.of_column.result_dtypes());
  }
}

void Schedule::add_subtrees(ChunkedLoops loops) {
  subtrees = std::move(loops);
  int64_t pitch = block_entries;
  for (const Loop& loop : subtrees.loops) {
    const int64_t count = &loop == &subtrees.loops.back() ? subtrees.chunks_per_row : loop.count;
    subtree_merges.insert(subtree_merges.begin(), {count, pitch});
    pitch *= count;
  }
  partials_capacity = ceil_align(pitch, kCapacityUnit) + kCapacityUnit;
}

}  // namespace tilefold::cpu
