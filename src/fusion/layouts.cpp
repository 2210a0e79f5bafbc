#include "fusion/layouts.h"

#include <algorithm>

#include "shape/canonical.h"
#include "shape/memory.h"
#include "support/arithmetic.h"

namespace tilefold {
namespace {

/// Leaves out a seam that does not nest with the others. What is behind it will have to be stored.
void add_seam(NodeLayout& layout, int64_t dimension, int64_t run) {
  const int64_t extent = layout.shape[dimension];
  const auto clashes = [&](const NodeLayout::Seam& seam) {
    return seam.dimension == dimension && (seam.run == run || std::max(seam.run, run) % std::min(seam.run, run) != 0);
  };
  if (run <= 1 || run >= extent || extent % run != 0 || std::ranges::any_of(layout.seams, clashes)) return;
  if (layout.shape.size() + std::ssize(layout.seams) < kMaxRank) layout.seams.push_back({dimension, run});
}

/// `map` leads from the layout to the operand's.
void inherit_seams(NodeLayout& layout, const IndexingMap& map, const NodeLayout& operand) {
  for (const auto& [dimension, run] : operand.seams) {
    const int64_t axis = std::ranges::find(map.walks, IndexingMap::Walk{dimension, 1}) - map.walks.begin();
    if (axis < layout.shape.size() && map.origin[dimension] % run == 0) add_seam(layout, axis, run);
  }
}

NodeLayout computed(const Dims& shape, DType dtype, const std::vector<const NodeLayout*>& operands) {
  NodeLayout layout{shape};
  std::vector<Dims> strides;
  for (const NodeLayout* operand : operands) {
    const IndexingMap map = IndexingMap::trailing(operand->shape, shape.size());
    strides.push_back(map.strides_in(operand->strides));
    inherit_seams(layout, map, *operand);
  }
  layout.strides = dense_in_order(dtype, shape, memory_order(shape, strides)).stride_bytes;
  return layout;
}

NodeLayout viewed(const Dims& shape, const IndexingMap& map, const NodeLayout& operand, const Dims& strides) {
  NodeLayout layout{shape, map.strides_in(strides), {}, operand.memory};
  if (layout.memory) layout.memory->offset_bytes += map.offset_in(strides);
  return layout;
}

NodeLayout reshaped(const Dims& shape, DType dtype, const NodeLayout& operand) {
  if (operand.memory) {
    // With its dimensions joined wherever the strides allow, an array can be reshaped in place if it can at all.
    Dims extents;
    Dims strides;
    for (int64_t i = 0; i < operand.shape.size(); ++i) {
      if (operand.shape[i] == 1) continue;
      if (strides.empty() || strides[strides.size() - 1] != operand.strides[i] * operand.shape[i]) {
        extents.push_back(1);
        strides.push_back(0);
      }
      extents[extents.size() - 1] *= operand.shape[i];
      strides[strides.size() - 1] = operand.strides[i];
    }
    if (const auto map = IndexingMap::trailing(shape, shape.size()).reshaped(shape, shape, extents)) {
      return viewed(shape, *map, operand, strides);
    }
  }
  NodeLayout layout{shape, Spec(dtype, shape).stride_bytes};
  const Dims steps = row_major_strides(shape);
  for (const int64_t joint : row_major_strides(operand.traversal().extents)) {
    for (int64_t i = 0; i < shape.size(); ++i) {
      if (joint % steps[i] == 0) add_seam(layout, i, joint / steps[i]);
    }
  }
  return layout;
}

NodeLayout layout_of(const Node& node, const Binding& binding, const std::vector<NodeLayout>& layouts) {
  const auto& [shape, value, view] = binding[node.result];
  const DType dtype = node.result.dtype;
  if (node.is_known) return {};
  if (const auto* input = node.as<InputNode>()) {
    const Spec& spec = binding.inputs()[input->index];
    return {shape, spec.stride_bytes, {}, Operand{input->index, dtype, spec.byte_swapped}};
  }
  if (node.as<CustomNode>() != nullptr) return {};
  if (node.as<ResultNode>() != nullptr) return {shape, Spec(dtype, shape).stride_bytes};
  if (node.as<RangeNode>() != nullptr) return {shape, {1}, {}, Operand{Operand::kIndex, dtype}};

  std::vector<const NodeLayout*> operands;
  for (const Term& operand : node.operands) operands.push_back(&layouts[operand.node]);
  if (node.as<ReshapeNode>() != nullptr) return reshaped(shape, dtype, *operands[0]);
  if (!view) return computed(shape, dtype, operands);
  NodeLayout layout = viewed(shape, *view, *operands[0], operands[0]->strides);
  inherit_seams(layout, *view, *operands[0]);
  return layout;
}

}  // namespace

Spec NodeLayout::dense(DType dtype) const { return dense_in_order(dtype, shape, memory_order(shape, {&strides, 1})); }

Traversal NodeLayout::traversal() const {
  Traversal traversal{{}, {{}, std::vector<int64_t>(shape.size())}};
  for (int64_t dimension = 0; dimension < shape.size(); ++dimension) {
    std::vector<int64_t> runs = {1};
    for (const Seam& seam : seams) {
      if (seam.dimension == dimension) runs.push_back(seam.run);
    }
    std::ranges::sort(runs, std::greater());
    int64_t outer = shape[dimension];
    for (const int64_t run : runs) {
      traversal.extents.push_back(outer / run);
      traversal.map.walks.push_back(outer == 1 ? IndexingMap::Walk() : IndexingMap::Walk{dimension, run});
      outer = run;
    }
  }
  return traversal;
}

std::vector<NodeLayout> lay_out(const Graph& graph, const Binding& binding) {
  std::vector<NodeLayout> layouts;
  layouts.reserve(graph.nodes().size());
  for (const Node& node : graph.nodes()) layouts.push_back(layout_of(node, binding, layouts));
  return layouts;
}

}  // namespace tilefold
