#include "fusion/layouts.h"

#include <algorithm>

#include "shape/canonical.h"

namespace tilefold {
namespace {

/// Skips a seam that does not nest with the others, as with runs of 4 and 6. The reshape's operand is then stored.
void add_seam(NodeLayout& layout, int64_t dimension, const Extent& run) {
  const Extent& extent = layout.shape[dimension];
  const auto clashes = [&](const NodeLayout::Seam& seam) {
    return seam.dimension == dimension && (seam.run == run || (seam.run % run != 0 && run % seam.run != 0));
  };
  const bool splits = run.hint() > 1 && run.hint() < extent.hint() && extent % run == 0;
  if (!splits || std::ranges::any_of(layout.seams, clashes)) return;
  if (layout.shape.size() + std::ssize(layout.seams) < kMaxRank) layout.seams.push_back({dimension, run});
}

/// `map` goes from the node to its operand.
void inherit_seams(NodeLayout& layout, const IndexingMap& map, const NodeLayout& operand) {
  for (const auto& [dimension, run] : operand.seams) {
    const int64_t axis = std::ranges::find(map.walks, IndexingMap::Walk{dimension, 1}) - map.walks.begin();
    if (axis < layout.shape.size() && map.origin[dimension] % run == 0) add_seam(layout, axis, run);
  }
}

NodeLayout computed(const Extents& shape, DType dtype, const std::vector<const NodeLayout*>& operands) {
  NodeLayout layout{shape};
  std::vector<Dims> strides;
  for (const NodeLayout* operand : operands) {
    const IndexingMap map = IndexingMap::trailing(operand->shape, shape.size());
    strides.push_back(map.strides_in(operand->strides).hints());
    inherit_seams(layout, map, *operand);
  }
  layout.strides = dense_strides(shape, bytes_of(dtype), memory_order(shape.hints(), strides));
  return layout;
}

NodeLayout viewed(const Extents& shape, const IndexingMap& map, const NodeLayout& operand, const Extents& strides) {
  return {shape, map.strides_in(strides), {}, operand.memory, operand.offset + map.offset_in(strides)};
}

NodeLayout reshaped(const Extents& shape, DType dtype, const NodeLayout& operand) {
  if (operand.memory) {
    // Merge dimensions wherever the strides allow. If the reshape only splits those, it needs no copy.
    Extents extents;
    Extents strides;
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
  NodeLayout layout{shape, dense_strides(shape, bytes_of(dtype))};
  const Extents steps = dense_strides(shape);
  for (const Extent& joint : dense_strides(operand.traversal().extents)) {
    for (int64_t i = 0; i < shape.size(); ++i) {
      if (joint % steps[i] == 0) add_seam(layout, i, joint / steps[i]);
    }
  }
  return layout;
}

NodeLayout layout_of(const Node& node, const Binding& binding, const std::vector<NodeLayout>& layouts) {
  const Extents& shape = binding[node.result].extents;
  const std::optional<IndexingMap>& view = binding[node.result].view;
  const DType dtype = node.result.dtype;
  if (node.is_host_scalar) return {};
  if (const auto* input = node.as<InputNode>()) {
    const Spec& spec = binding.inputs()[input->index];
    return {shape, strides_of(spec, shape), {}, Operand{input->index, dtype, spec.byte_swapped}};
  }
  if (node.as<CustomNode>() != nullptr) return {};
  if (node.as<ResultNode>() != nullptr) return {shape, dense_strides(shape, bytes_of(dtype))};
  if (node.as<RangeNode>() != nullptr) return {shape, {1}, {}, Operand{Operand::kIndex, dtype}};

  std::vector<const NodeLayout*> operands;
  for (const Term& operand : node.operands) operands.push_back(&layouts[operand.node]);
  if (node.as<ReshapeNode>() != nullptr) return reshaped(shape, dtype, *operands[0]);
  if (node.as<GatherNode>() != nullptr) return {shape, dense_strides(shape, bytes_of(dtype))};
  if (node.as<ConcatenateNode>() != nullptr) return {shape, computed(shape, dtype, operands).strides};
  if (!view) return computed(shape, dtype, operands);
  NodeLayout layout = viewed(shape, *view, *operands[0], operands[0]->strides);
  inherit_seams(layout, *view, *operands[0]);
  return layout;
}

}  // namespace

Extents NodeLayout::dense(DType dtype) const {
  return dense_strides(shape, bytes_of(dtype), order_in_memory(shape, strides));
}

Traversal NodeLayout::traversal() const {
  Traversal traversal{{}, {{}, Extents::zeros(shape.size())}};
  for (int64_t dimension = 0; dimension < shape.size(); ++dimension) {
    std::vector<Extent> runs = {1};
    for (const Seam& seam : seams) {
      if (seam.dimension == dimension) runs.push_back(seam.run);
    }
    std::ranges::sort(runs, std::greater(), &Extent::hint);
    Extent outer = shape[dimension];
    for (const Extent& run : runs) {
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

Extents strides_of(const Spec& array, const Extents& shape) {
  return shape.are_numbers() ? array.stride_bytes : dense_strides(shape, bytes_of(array.dtype), order_of_axes(array));
}

Dims order_in_memory(const Extents& shape, const Extents& strides) {
  const Dims hints = strides.hints();
  return memory_order(shape.hints(), {&hints, 1});
}

}  // namespace tilefold
